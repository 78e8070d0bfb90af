// The protocol's Node reference server, in memory, for `make bench`. The argument is its port.

import { DurableStreamTestServer } from "@durable-streams/server";

await new DurableStreamTestServer({ host: "127.0.0.1", port: Number(process.argv[2]) }).start();
