import { FAREWELLS } from "../protocol/messages.ts";

/** `unnoticed` is known only from the node's return. */
export const ENDINGS = [...FAREWELLS, "dropped", "silent", "rejected", "unnoticed"] as const;
