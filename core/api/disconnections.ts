import { DISCONNECT_REASONS } from "../protocol/messages.ts";

/** How a connection can end. An `unnoticed` end is discovered only when the node reconnects. */
export const ENDINGS = [
  ...DISCONNECT_REASONS,
  "dropped",
  "silent",
  "rejected",
  "unnoticed",
] as const;
