import { isUtf8 } from "node:buffer";
import { RUNNER_ENGINES } from "../../agent/engines/wasm/run-request.ts";
import { stateIn } from "../../agent/streams/stored-state.ts";
import { DunlinError, invalid } from "../../core/base/errors.ts";
import { RunError } from "../../core/base/failure.ts";
import { listSome, plural } from "../../core/base/messages.ts";
import type { JobSpec } from "../../core/model/job-spec.ts";
import { descriptorOf } from "../../core/model/task/engines/engines.ts";
import { hasLifecycleTasks, mainTasksOf } from "../../core/model/task/lifecycle.ts";
import { resolved } from "../../core/model/task/secret-references.ts";
import type { Task } from "../../core/model/task/task.ts";
import { expandTopic } from "../../core/model/task/topic-template.ts";
import { isCron, type MqttPublisherParams, type StreamTrigger } from "../../core/model/trigger.ts";
import { Cleanup } from "../../core/platform/cleanup.ts";
import { type JobInFile, readJobFile } from "../input/job-file.ts";
import type { TemplateFlags } from "../input/template-variables.ts";
import { LOCAL_NAME, type LocalFlags, openLocalRunner } from "../sample/local-runner.ts";
import { DEFAULT_START_MS, readSample, type SampleMessage } from "../sample/read-sample.ts";
import { runEach } from "../sample/run-each.ts";
import { runHandler } from "../sample/run-handler.ts";
import type { SampleOutput, SampleRun } from "../sample/sample-run.ts";
import { type OutputFlags, printData } from "../terminal/output.ts";
import { print, printStderr, printWarnings } from "../terminal/print.ts";
import { TaskOutput } from "../terminal/task-output.ts";

interface TestFlags extends LocalFlags, TemplateFlags, OutputFlags {
  messages?: string;
  raw?: boolean;
  extend?: number;
  showState?: boolean;
  job?: string;
  secret: string[];
}

const NEWLINE = 10;
const INTERRUPTED_EXIT_CODE = 130;

export async function testJob(path: string, flags: TestFlags): Promise<void> {
  if (path === "-" && flags.messages === "-")
    throw invalid("The job and the sample can't both be standard input", "Put one in a file.");
  const { spec, uploads, trigger } = streamJobAmong(await readJobFile(path, flags), path, flags);
  const [main = spec.Tasks[0]] = mainTasksOf(spec);
  if (hasLifecycleTasks(spec)) printWarnings([`Only the main task, ${main.Name}, is run.`]);
  const task = localTask(main, flags);
  const messages = await messagesFor(trigger, flags);

  const time = { nowMs: messages[0]?.atMs ?? DEFAULT_START_MS };
  const [cleanup, stop] = [new Cleanup(), new AbortController()];
  const { signal } = stop;
  const interrupt = (): void => stop.abort();
  process.once("SIGINT", interrupt).once("SIGTERM", interrupt);
  let failures = 0;
  try {
    const local: JobSpec = { ...spec, Tasks: [task] };
    const wallMs = (): number => time.nowMs;
    const runner = await openLocalRunner({ spec: local, uploads, wallMs, signal, cleanup }, flags);
    const run: SampleRun = {
      runner,
      task,
      trigger,
      messages,
      time,
      signal,
      onOutput: (output) => printOutput(output, main, time.nowMs, flags),
      onFailure(place, reason) {
        failures++;
        printStderr(`${place}: ${reason}`);
      },
    };
    const log = descriptorOf(task.Engine).runsHandlers
      ? await runHandler(run, flags.extend ?? 0)
      : undefined;
    if (!log) await runEach(run);
    if (flags.showState) printState(log, flags);
  } catch (error) {
    if (signal.aborted) process.exitCode = INTERRUPTED_EXIT_CODE;
    else if (error instanceof RunError)
      throw new DunlinError("BadRequest", error.message, localHint(error));
    else throw error;
  } finally {
    await cleanup.close();
  }
  if (failures === 0) return;
  printStderr(`${plural(failures, "call")} failed.`);
  process.exitCode ??= 1;
}

function streamJobAmong(
  jobs: JobInFile[],
  path: string,
  { job: name }: TestFlags,
): JobInFile & { trigger: StreamTrigger } {
  const streams = jobs.flatMap((job) => {
    const trigger = job.spec.Trigger;
    return trigger && !isCron(trigger) ? [{ ...job, trigger }] : [];
  });
  if (streams.length === 0)
    throw invalid(
      `${path} has no job with messages or ticks`,
      "Give a daemon a Trigger with MQTT, File or Every. Run other jobs with `dunlin job run`.",
    );
  const [job, ...others] = streams.filter(({ spec }) => name === undefined || spec.Name === name);
  if (job && others.length === 0) return job;
  const names = streams.map(({ spec }) => spec.Name ?? "(no name)");
  throw invalid(`${path} has the jobs ${listSome(names, 10)}`, "Choose one of them with --job.");
}

/** The task without its publisher, and with the values that the fleet would give it. */
function localTask(task: Task, { secret }: TestFlags): Task {
  if (!RUNNER_ENGINES.includes(task.Engine.Type))
    throw invalid(
      `\`dunlin test\` runs scripts and modules, and the task's engine is ${task.Engine.Type}`,
      "Try the job on this machine with `dunlin up`.",
    );
  return resolved({ ...task, Publisher: { Type: "noop", Params: {} } }, ({ kind, name }) => {
    const given = secret.findLast((each) => each === name || each.startsWith(`${name}=`));
    const value = given === name ? process.env[name] : given?.slice(name.length + 1);
    if (value !== undefined) return value;
    throw invalid(
      `The task needs a value for ${kind}:${name}`,
      `Give it with --secret ${name}=VALUE, or set the variable ${name} and add --secret ${name}.`,
    );
  });
}

async function messagesFor(trigger: StreamTrigger, flags: TestFlags): Promise<SampleMessage[]> {
  const hasMessages = trigger.MQTT ?? trigger.File;
  if (flags.messages === undefined) {
    if (!hasMessages) return [];
    throw invalid("The job takes messages", "Give a sample with --messages FILE, or - for stdin.");
  }
  if (hasMessages) return readSample(flags.messages, trigger, flags.raw ?? false);
  throw invalid(
    "The job has only ticks",
    "Leave out --messages. For more ticks, add --extend 10m.",
  );
}

function printOutput(
  { payload, topic }: SampleOutput,
  { Publisher }: Task,
  atMs: number,
  flags: OutputFlags,
): void {
  if (flags.output === "table") {
    const end = payload.at(-1) === NEWLINE ? [] : [NEWLINE];
    new TaskOutput().write("stdout", Buffer.concat([payload, Buffer.from(end)]));
    return;
  }
  const template = Publisher.Type === "mqtt" && (Publisher.Params as MqttPublisherParams).Topic;
  const record = {
    time: new Date(atMs).toISOString(),
    topic: template ? expandTopic(template, { topic, nodeName: LOCAL_NAME }) : topic,
    ...(isUtf8(payload) ? { text: payload.toString() } : { base64: payload.toString("base64") }),
  };
  printData(flags, record, { isStream: true });
}

function printState(log: string[] | undefined, flags: OutputFlags): void {
  if (!log) printWarnings(["The task is no handler, so it has no state."]);
  else if (flags.output === "table") print(`State: ${stateIn(log)}`);
  else if (flags.output === "json") print(`{"state":${stateIn(log)}}`);
  else printData(flags, { state: JSON.parse(stateIn(log)) }, { isStream: true });
}

function localHint({ failure }: RunError): string {
  return failure.hint.includes("dunlin job logs") ? "Its output is above." : failure.hint;
}
