// An orchestrator whose clock runs 40 times as fast, so that a test sees its real deadlines pass.
import { systemClock } from "../../dist/core/platform/clock.js";
import { systemRandom } from "../../dist/core/platform/ids.js";
import { createLogger } from "../../dist/core/platform/logger.js";
import { serveOrchestrator } from "../../dist/orchestrator/server.js";

const SPEED = 40;

const { ports } = await serveOrchestrator({
  clock: {
    ...systemClock,
    monotonicMs: () => systemClock.monotonicMs() * SPEED,
    after: (delayMs, callback) => systemClock.after(delayMs / SPEED, callback),
  },
  random: systemRandom,
  logger: createLogger("warn"),
  directory: process.argv[2],
  apiHost: "127.0.0.1",
  apiPort: 0,
  mqttPort: 0,
  httpsPort: 0,
});
console.log(JSON.stringify(ports));
