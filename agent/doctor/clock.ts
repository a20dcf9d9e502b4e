import { formatDuration } from "../../core/base/duration.ts";
import { isClockPlausible } from "../../core/base/plausible-time.ts";
import { type Finding, formatInstant, ok, problem, warning } from "./finding.ts";

const USE_NTP = "turn on NTP, as with `timedatectl set-ntp true`";

/** `skewMs` is how far the device is ahead of the orchestrator, if that is known. */
export function checkClock(wallMs: number, skewMs: number | undefined): Finding {
  const shown = `It shows ${formatInstant(wallMs)}`;
  if (!isClockPlausible(wallMs))
    return problem(`${shown}, so it has never been set`, `Set it, and ${USE_NTP}.`);
  if (skewMs === undefined)
    return ok(`${shown}, and could not be compared with the orchestrator's`);
  if (!isClockPlausible(wallMs - skewMs)) {
    const message = `${shown}, but the orchestrator's shows ${formatInstant(wallMs - skewMs)}`;
    return warning(message, `On the orchestrator's machine, ${USE_NTP}.`);
  }
  if (isClockPlausible(wallMs, skewMs)) return ok(`${shown}, close to the orchestrator's`);
  const distance = formatDuration(Math.round(Math.abs(skewMs) / 60_000) * 60_000);
  return problem(
    `${shown}, which is ${distance} ${skewMs > 0 ? "ahead of" : "behind"} the orchestrator's`,
    `On whichever is wrong, ${USE_NTP}.`,
  );
}
