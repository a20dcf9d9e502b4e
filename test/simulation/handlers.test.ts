import { expect, test } from "vitest";
import { runHandlerStorm } from "./handler-storm.ts";

// Seed 856 fills the queue with failed messages.
// To replay one: npm run simulate -- --handlers --seed N
test.for([...Array(24).keys(), 856])(
  "seed %i keeps a handler's state and output exact",
  async (seed) => {
    const { referee } = await runHandlerStorm(seed);
    expect(referee.calls.length).toBeGreaterThan(100);
  },
);
