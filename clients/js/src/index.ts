// The package's entry point. The AI SDK transport has its own, so that `ai` stays optional.

export { Broker } from "./broker.js";
export type * from "./commands.js";
export type { BrokerOptions, TokenSource } from "./endpoint.js";
export { BrokerError } from "./errors.js";
export type { RelayOptions, RelayReply, RelaySource } from "./relay.js";
export type {
  AddOptions, BrokerEvent, Gap, Replay, SubscribeOptions, Subscription, TopicEnd,
} from "./subscription.js";
