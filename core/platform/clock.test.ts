import { expect, test } from "vitest";
import { sleep, systemClock } from "./clock.ts";

test("a delay too long for setTimeout does not fire at once", async () => {
  let hasFired = false;
  const cancel = systemClock.after(2 ** 32, () => {
    hasFired = true;
  });
  await sleep(systemClock, 5);
  cancel();
  expect(hasFired).toBe(false);
});
