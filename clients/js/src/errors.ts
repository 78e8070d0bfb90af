// The error that the client reports, and the rule for which failures are worth another attempt.

/** A refusal by the broker, or an answer that could not be read to its end. */
export class BrokerError extends Error {
  override readonly name = "BrokerError";

  constructor(
    /** The broker's error code, such as `forbidden`, or one of the client's own. */
    readonly code: string,
    message: string,
    /** The HTTP status, if the error came in a response. */
    readonly status?: number,
    /** The wait that the response's `Retry-After` header asks for, in milliseconds. */
    readonly retryAfter?: number,
  ) {
    super(message);
  }
}

/** Reads an error response. One that comes from a proxy has the code `http_error`. */
export async function responseError(response: Response): Promise<BrokerError> {
  const body = await response.json().catch(() => null) as
    { error?: { code?: string; message?: string } } | null;
  return new BrokerError(
    body?.error?.code ?? "http_error",
    body?.error?.message ?? `the broker's address answered with the status ${response.status}`,
    response.status,
    Number(response.headers.get("Retry-After")) * 1000 || undefined,
  );
}

/** True if the same request would be refused again. Any other failure may be temporary. */
export function isRefusal(error: unknown): error is BrokerError {
  if (!(error instanceof BrokerError) || error.status === undefined) return false;
  return error.status < 500 && error.status !== 408 && error.status !== 429;
}
