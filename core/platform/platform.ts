import type { Clock } from "./clock.ts";
import type { Random } from "./ids.ts";
import type { Logger } from "./logger.ts";

/** What the logic on both sides takes from its surroundings. */
export interface Platform {
  clock: Clock;
  random: Random;
  logger: Logger;
}
