import type { Publisher } from "./publisher.ts";

/** Throws result directories away. Logs are kept whatever the publisher. */
export const noopPublisher: Publisher = {
  formFor: () => undefined,
  publish: async () => undefined,
};
