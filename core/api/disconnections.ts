import { DISCONNECT_REASONS } from "../protocol/messages.ts";

/** `unnoticed` is known only from the node's return. */
export const ENDINGS = [
  ...DISCONNECT_REASONS,
  "dropped",
  "silent",
  "rejected",
  "unnoticed",
] as const;
