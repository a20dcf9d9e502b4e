import type { Clock } from "./clock.ts";
import type { Random } from "./ids.ts";
import type { Logger } from "./logger.ts";

/** The dependencies that the orchestrator's and the agent's logic are given. */
export interface Platform {
  clock: Clock;
  random: Random;
  logger: Logger;
}
