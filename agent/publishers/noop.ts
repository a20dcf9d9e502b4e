import type { Publisher } from "./publisher.ts";

/** Discards result directories. Logs are kept with every publisher. */
export const noopPublisher: Publisher = {
  formFor: () => undefined,
  publish: async () => undefined,
};
