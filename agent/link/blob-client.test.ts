import { join } from "node:path";
import { expect, test } from "vitest";
import { platform, scratch } from "../../test/support/environment.ts";
import { HttpsBlobClient } from "./blob-client.ts";

test("a transfer outlasts any outage, but gives up if only HTTPS is broken", async () => {
  let tries = 0;
  const broken = { call: () => Promise.reject(new Error(`refused, try ${++tries}`)) };
  const clock = {
    ...platform.clock,
    after: (_delayMs, callback) => platform.clock.after(0, callback),
  };
  const client = new HttpsBlobClient(broken, {
    ...platform,
    clock,
    isLinked: () => tries > 100,
    answers: async () => tries > 130,
  });
  const file = { path: join(scratch(), "blob"), sha256: "", size: 1 };
  await expect(client.download({}, file, new AbortController().signal)).rejects.toThrow(
    "transfers keep failing: refused, try 148",
  );
});
