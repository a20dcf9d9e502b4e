import { execFile } from "node:child_process";
import { appendFileSync, existsSync, realpathSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished } from "vitest";
import { whileFollowing } from "../../agent/files/follow-files.ts";
import { PathPolicy } from "../../agent/sources/path-policy.ts";
import { Streams } from "../../agent/streams/streams.ts";
import { triggerSchema } from "../../core/jobfile/schema/trigger-schema.ts";
import { NO_TRIGGER_STATS } from "../../core/model/trigger.ts";
import { systemClock } from "../../core/platform/clock.ts";
import { systemRandom } from "../../core/platform/ids.ts";
import { openLevelStore } from "../../core/platform/level-store.ts";
import { abortable } from "../../core/platform/promises.ts";
import { available, scratch } from "./environment.ts";

const LOGROTATE = "/usr/sbin/logrotate";
export const hasLogrotate = () => available("logrotate", existsSync(LOGROTATE));

/** Returns a function that rotates the log once, with these lines of logrotate's configuration. */
export function rotator(path, ...directives) {
  const [config, state] = ["conf", "state"].map((name) => join(scratch(), name));
  writeFileSync(config, `${path} {\nrotate 50\n${directives.join("\n")}\n}\n`, { mode: 0o600 });
  return () => promisify(execFile)(LOGROTATE, ["--force", "--state", state, config]);
}

/** The follower's waits of seconds pass this many times as fast. */
const SPEED = 10;
const clock = {
  wallMs: systemClock.wallMs,
  monotonicMs: () => SPEED * systemClock.monotonicMs(),
  after: (delayMs, callback) => systemClock.after(delayMs / SPEED, callback),
};

/** A follower with a real queue and store, whose messages the test takes itself. */
export function following(pattern, { Trigger, ...File } = {}) {
  const [directory, data] = [realpathSync(scratch()), scratch()];
  const site = {
    directory,
    at: (name) => join(directory, name),
    File: { Path: join(directory, pattern), ...File },
    messages: [],
    stats: NO_TRIGGER_STATS,
    waits: new Map(),
    commits: [],
    isTaking: true,
    written: [],
    stop: async () => {},
    /** Appends numbered lines, and remembers them. */
    write(count, target = site.at("app.log")) {
      const lines = Array.from({ length: count }, (_, n) => `line ${site.written.length + n}`);
      for (const line of lines) site.written.push(line);
      appendFileSync(target, `${lines.join("\n")}\n`);
    },
    texts: () => site.messages.map(([, text]) => text),
    gives: (texts) => expect.poll(site.texts, { interval: 10 }).toEqual(texts),
    catchesUp: () => site.gives(site.written),
    problems: () => site.stats.failures.map(({ message }) => message),
    warnings: () => [...site.waits.values()].filter(Boolean).join(),
    /** Lets this much of the follower's time pass, to show that nothing happens in it. */
    passes: (ms) => new Promise((resolve) => clock.after(ms, resolve)),
  };
  const counter = {
    stats: () => site.stats,
    count: (change) => (site.stats = change(site.stats)),
    wait: (part, reason) => site.waits.set(part, reason),
  };

  site.start = async () => {
    const store = await openLevelStore(data);
    const commit = store.commit.bind(store);
    store.commit = (changes, options) => {
      site.commits.push(changes.map(({ key }) => key));
      return commit(changes, options);
    };
    const disk = { open: async () => store, budgetBytes: 2 ** 32, spareBytes: async () => 2 ** 32 };
    const platform = { clock, random: systemRandom, logger: console };
    const streams = await Streams.open({ ...platform, keyId: "k", disk, counterOf: () => counter });
    const trigger = triggerSchema.parse({ File: site.File, ...Trigger });
    const stream = await streams.start({ execution: { jobId: "j", jobVersion: 1 } }, trigger);
    const { input } = stream.queues;
    site.queues = stream.queues;
    site.take = () => {
      for (let entry = site.isTaking && input.take(); entry; entry = input.take()) {
        site.messages.push([entry.message.topic, String(entry.message.payload)]);
        input.finish(entry);
      }
    };
    stream.readers.add(site.take);
    site.take();
    const stop = new AbortController();
    const policy = await PathPolicy.create(site.allowed ?? [directory], data);
    const options = { source: trigger.File, policy, access: stream.access, clock };
    const idle = (signal) => abortable(new Promise(() => {}), signal);
    const ended = whileFollowing({ ...options, signal: stop.signal }, idle).catch((e) => e);
    site.stop = async () => {
      site.stop = async () => {};
      stop.abort("stopped");
      expect(await ended).toBe("stopped");
      stream.readers.clear();
      await stream.queues.commit();
      await streams.close();
    };
    await expect
      .poll(() => site.commits.flat().some((key) => key.endsWith("files/started")), { interval: 5 })
      .toBe(true);
    return site;
  };
  onTestFinished(() => site.stop());
  return site;
}
