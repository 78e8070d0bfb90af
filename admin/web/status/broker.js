// Fetches the replies of the admin commands that admin/web/server.c offers.

const TIMEOUT_MS = 5000;

/** The broker answered, and said what is wrong. Any other error means that it did not answer. */
export class BrokerError extends Error {}

let clockOffsetMs = 0;

/** The broker's Unix time, to about a second. The browser's own clock may be wrong. */
export const brokerNow = () => Date.now() + clockOffsetMs;

/**
 * @template {keyof Replies} Name
 * @param {Name} name @param {Attributes} fields @param {AbortSignal} [signal]
 * @returns {Promise<Replies[Name]>}
 */
export async function load(name, fields = {}, signal) {
  const query = JSON.stringify(fields);
  const timeout = AbortSignal.timeout(TIMEOUT_MS);
  const response = await fetch(`${name}.json${query === "{}" ? "" : `?${encodeURIComponent(query)}`}`,
    { signal: signal ? AbortSignal.any([signal, timeout]) : timeout });
  const reply = await response.json();
  clockOffsetMs = Date.parse(response.headers.get("Date") ?? "") - Date.now() || 0;
  if (!reply.ok) throw new BrokerError(reply.error.message);
  return reply;
}
