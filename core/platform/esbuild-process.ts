import { formatDuration } from "../base/duration.ts";
import { DunlinError, invalid, messageOf } from "../base/errors.ts";
import { type Clock, withDeadline } from "./clock.ts";
import { abortable } from "./promises.ts";
import { KeyedMutex } from "./turns.ts";

export type Esbuild = typeof import("esbuild");

/** Some short TypeScript takes the parser exponential time. The command waits 30 s for the API. */
const WORK_MS_MAX = 25_000;

/** esbuild is a child process, which an idle orchestrator should not keep. */
const IDLE_MS_MAX = 30_000;

let idleTimer: NodeJS.Timeout | undefined;
const mutex = new KeyedMutex();

/**
 * Lends esbuild to one script at a time, so that stopping it harms no other script.
 * `work` must throw a {@link DunlinError} for a mistake in the script.
 */
export function withEsbuild<T>(
  name: string,
  clock: Clock,
  work: (esbuild: Esbuild) => Promise<T>,
): Promise<T> {
  return mutex.take("esbuild", () => runWithDeadline(name, clock, work));
}

async function runWithDeadline<T>(
  name: string,
  clock: Clock,
  work: (esbuild: Esbuild) => Promise<T>,
): Promise<T> {
  const esbuild = await import("esbuild").catch(() => {
    throw invalid(
      "This Dunlin can't compile scripts, because a device's bundle has no compiler",
      "Submit the script with a Dunlin that npm installed. Every agent can run it.",
    );
  });
  clearTimeout(idleTimer);
  const reason = (): Error => new Error(`it took more than ${formatDuration(WORK_MS_MAX)}`);
  try {
    return await withDeadline(clock, { afterMs: WORK_MS_MAX, reason }, (signal) =>
      abortable(work(esbuild), signal),
    );
  } catch (error) {
    if (error instanceof DunlinError) throw error;
    // esbuild starts a new process only after `stop`, even if the old one has died.
    await esbuild.stop();
    throw invalid(
      `The compiler failed on ${name}: ${messageOf(error)}`,
      "Submit it again. If that fails too, look for very deeply nested code.",
    );
  } finally {
    idleTimer = setTimeout(() => void esbuild.stop(), IDLE_MS_MAX).unref();
  }
}
