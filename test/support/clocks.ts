import { existsSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { available, scratch } from "./environment.ts";

export const DAY_SECONDS = 86_400;

const LIBRARY = (existsSync("/usr/lib") ? readdirSync("/usr/lib") : [])
  .map((name) => join("/usr/lib", name, "faketime/libfaketimeMT.so.1"))
  .find((path) => existsSync(path));

export const hasFaketime = () => available("libfaketime", LIBRARY);

/** The offset at which a clock shows the first seconds of 1970. */
export const toEpoch = () => 10 - Math.floor(Date.now() / 1000);

/** A wall clock for the processes that get its `env`. Their monotonic clock is left alone. */
export function wrongClock(offsetSeconds) {
  const path = join(scratch(), "offset");
  const clock = {
    env: {
      LD_PRELOAD: LIBRARY,
      FAKETIME_TIMESTAMP_FILE: path,
      FAKETIME_NO_CACHE: "1",
      FAKETIME_DONT_FAKE_MONOTONIC: "1",
      NO_FAKE_STAT: "1",
    },
    set(seconds) {
      writeFileSync(`${path}.new`, `${seconds < 0 ? "" : "+"}${seconds}\n`);
      renameSync(`${path}.new`, path);
    },
  };
  clock.set(offsetSeconds);
  return clock;
}
