import type * as z from "zod";
import { parseDuration } from "../../base/duration.ts";
import { invalid } from "../../base/errors.ts";
import { wrongField } from "../../base/problems.ts";
import { KiB, parseBytes, tidyAmount } from "../../base/units.ts";
import { checkCron, checkTimeZone } from "../../model/cron.ts";
import { checkFilePattern, FilePattern } from "../../model/file-pattern.ts";
import type { JobSpec } from "../../model/job-spec.ts";
import { forwardsMessages, storesEachRun } from "../../model/job-spec.ts";
import { checkBrokerUrl } from "../../model/net/broker-url.ts";
import { checkSubscription, covers, withoutShare } from "../../model/net/topic-filters.ts";
import { descriptorOf } from "../../model/task/engines/engines.ts";
import { checkTopicTemplate, topicFilterOf } from "../../model/task/topic-template.ts";
import {
  FILE_STARTS,
  FILE_UNITS,
  type FileSource,
  isCron,
  isStream,
  type MqttPublisherParams,
  mqttSourceOf,
  OVERFLOWS,
  OVERLAPS,
  siteOutputOf,
  type TriggerSpec,
} from "../../model/trigger.ts";
import {
  addProblem,
  checkDuration,
  duration,
  fields,
  flag,
  integer,
  oneOf,
  reading,
  text,
} from "./fields.ts";
import { checkForwarding } from "./forwarding-schema.ts";
import { certificatesSchema, secretSchema, valueSchema } from "./reference-schema.ts";

const qos = integer(0, 1).default(1).describe("0 or 1; 1 by default") as z.ZodType<0 | 1>;

const QUEUE_BYTES_MIN = 16 * KiB;

function checkQueueSize(typed: string): string {
  if (parseBytes(typed) >= QUEUE_BYTES_MIN) return tidyAmount(typed);
  throw invalid("must be at least 16KiB", "Write the size with its unit, like 100MiB.");
}

const TICK_MS_MIN = 100;

function checkTickInterval(typed: string): string {
  if (parseDuration(typed) >= TICK_MS_MIN) return checkDuration(typed);
  throw invalid(`must be at least ${TICK_MS_MIN}ms`, "Write it like 10s or 1m.");
}

const batch = fields({
  Size: integer(1, 100_000).default(100).describe("The most messages in one run; 100 by default"),
  Wait: duration.default("1s").describe("How long messages are gathered; 1s by default"),
}).optional();

const mqtt = fields({
  Topic: text(1024).transform(reading(checkSubscription)).describe("A filter, with + and #"),
  QoS: qos,
  Backlog: integer(1, 100_000)
    .default(1000)
    .describe("How many waiting messages are held in memory; 1,000 by default"),
  Batch: batch.describe("One run takes several messages of a topic, a line each"),
});

const file = fields({
  Path: text(1024)
    .transform(reading(checkFilePattern))
    .describe("An absolute path on the node, which may have wildcards"),
  Each: oneOf(FILE_UNITS)
    .default("line")
    .describe("What makes a message: a line, by default, or a finished file"),
  From: oneOf(FILE_STARTS)
    .default("start")
    .describe("Where a new job begins: at the start, by default, or at the end of what exists"),
  Settle: duration
    .optional()
    .describe("With Each: file, how long a file must be unchanged; 1s by default"),
  Batch: batch.describe("One run takes several lines of a file, or several files' paths"),
}).transform(({ Settle, ...source }, context): FileSource => {
  if (source.Each === "line")
    return Settle === undefined
      ? source
      : addProblem(context, "Settle is for whole files", "Leave it out, or add Each: file.");
  if (new FilePattern(source.Path).root !== "/") return { ...source, Settle: Settle ?? "1s" };
  return addProblem(
    context,
    "the task would be given all of the node's files",
    "Start the Path with a directory, like /var/spool/camera/*.jpg.",
  );
});

export const triggerSchema: z.ZodType<TriggerSpec> = fields({
  Cron: text(256)
    .transform(reading(checkCron))
    .optional()
    .describe("Five fields, six with seconds first, or a word such as @daily"),
  TimeZone: text(64)
    .transform(reading(checkTimeZone))
    .optional()
    .describe("An IANA name; UTC by default"),
  Overlap: oneOf(OVERLAPS)
    .optional()
    .describe("What to do when Concurrency runs are in progress; Skip by default"),
  CatchUp: integer(0, 100)
    .optional()
    .describe("How many of the latest missed runs are made up for; 1 by default"),
  Jitter: duration
    .optional()
    .describe("For a daemon: each device is late by its own fixed part of this"),
  MQTT: mqtt.optional().describe("For a daemon: runs for each message on the site's broker"),
  File: file.optional().describe("For a daemon: runs for each line of a log, or each new file"),
  Every: text(64)
    .transform(reading(checkTickInterval))
    .optional()
    .describe("For a daemon: how often its handler's onTick is called"),
  Concurrency: integer(1, 64).default(1).describe("How many runs may overlap; 1 by default"),
  QueueSize: text(64)
    .transform(reading(checkQueueSize))
    .optional()
    .describe("The most disk for the job's messages on a node; by default its share of the node's"),
  Overflow: oneOf(OVERFLOWS)
    .optional()
    .describe("When QueueSize is used up: wait, by default, or drop-oldest"),
}).transform((given, context): TriggerSpec => {
  const { MQTT, File, Every, Concurrency, QueueSize, Overflow, ...cron } = given;
  if (MQTT && File)
    return addProblem(context, "can't have both MQTT and File", "Use one job for each source.");
  const queue = {
    ...(QueueSize && { QueueSize }),
    ...(Overflow === "drop-oldest" && { Overflow }),
  };
  const { Cron, TimeZone = "UTC", Overlap = "Skip", CatchUp = 1, Jitter } = cron;
  const stream = { ...(MQTT && { MQTT }), ...(File && { File }), ...(Every && { Every }) };
  const hasStream = Object.keys(stream).length > 0;
  if (Cron !== undefined && !hasStream)
    return { Cron, TimeZone, Overlap, CatchUp, Jitter, Concurrency, ...queue };
  if (hasStream && Object.values(cron).every((value) => value === undefined))
    return { ...stream, Concurrency, ...queue };
  return addProblem(
    context,
    "needs either Cron, or MQTT, File or Every",
    "TimeZone, Overlap, CatchUp and Jitter go with Cron.",
  );
});

export const mqttPublisherParams: z.ZodType<MqttPublisherParams> = fields({
  Topic: text(1024)
    .transform(reading(checkTopicTemplate))
    .describe("May hold {nodeName} and, under an MQTT trigger, {topic}"),
  QoS: qos,
  Retain: flag.default(false).describe("The broker keeps the last message"),
  Broker: text(1024)
    .transform(reading(checkBrokerUrl))
    .optional()
    .describe("mqtts://HOST or mqtt://HOST; the site's broker by default"),
  Credentials: fields({
    Username: valueSchema.optional().describe("Text, secret:NAME or env:NAME"),
    Password: secretSchema.optional().describe("secret:NAME or env:NAME"),
    CA: certificatesSchema.describe("The only CAs to trust: PEM text, secret:NAME or env:NAME"),
    Certificate: certificatesSchema.describe("The client's: PEM text, secret:NAME or env:NAME"),
    Key: secretSchema.optional().describe("The certificate's key: secret:NAME or env:NAME"),
  })
    .optional()
    .describe("For the Broker"),
}).transform((params, context) => {
  const { Broker, Credentials } = params;
  const { Username, Password, CA, Certificate, Key } = Credentials ?? {};
  if (Credentials && !Broker)
    return addProblem(
      context,
      "has Credentials but no Broker",
      "The login for the site's broker is part of the agent's --site-broker.",
    );
  if (Password && !Username)
    return addProblem(context, "has a Password but no Username", "Add it to Credentials.");
  if (!Certificate !== !Key)
    return addProblem(context, "needs both a Certificate and its Key", "Put both in Credentials.");
  if ((CA || Certificate) && !Broker?.startsWith("mqtts:"))
    return addProblem(context, "has certificates, but no TLS", "Start the Broker with mqtts://.");
  return params;
});

/** @throws if the trigger conflicts with the rest of the job. */
export function checkTrigger({
  Type,
  Trigger,
  Tasks,
}: Pick<JobSpec, "Type" | "Trigger" | "Tasks">): void {
  const [task] = Tasks;
  const output =
    task.Publisher.Type === "mqtt"
      ? (task.Publisher.Params as MqttPublisherParams).Topic
      : undefined;
  checkForwarding({ Type, Trigger, Tasks });
  const mayChooseTopic = isStream(Trigger) && descriptorOf(task.Engine).runsHandlers;
  if (output?.includes("{topic}") && !mqttSourceOf(Trigger) && !mayChooseTopic)
    throw wrongField(
      ["Tasks", 0, "Publisher"],
      "{topic} is the topic of a trigger's message",
      "Leave it out, or add Trigger.MQTT.",
    );
  if (!Trigger) return;
  if (Type === "service")
    throw wrongField(
      ["Trigger"],
      "a service runs all the time",
      "Use Type daemon to fire on each device, or batch to fire once.",
    );
  if (task.HealthCheck)
    throw wrongField(
      ["Tasks", 0, "HealthCheck"],
      "a task with a Trigger does not stay up",
      "Leave it out.",
    );
  if (isCron(Trigger)) {
    if (Trigger.Jitter !== undefined && Type !== "daemon")
      throw wrongField(["Trigger", "Jitter"], "is for a daemon", "Leave it out.");
    if ((Trigger.QueueSize || Trigger.Overflow) && !forwardsMessages({ Type, Trigger, Tasks }))
      throw wrongField(
        ["Trigger", Trigger.QueueSize ? "QueueSize" : "Overflow"],
        "is for a daemon that takes or sends messages",
        "Leave it out.",
      );
    return;
  }
  const field = Trigger.MQTT ? "MQTT" : Trigger.File ? "File" : "Every";
  if (Type !== "daemon")
    throw wrongField(
      ["Trigger", field],
      "is for a daemon",
      "Set Type to daemon, and choose devices with Constraints.",
    );
  if (Trigger.Every && !descriptorOf(task.Engine).runsHandlers)
    throw wrongField(
      ["Trigger", "Every"],
      "calls the onTick of a JavaScript or Python handler",
      "To run a module or a container on a schedule, use Trigger.Cron.",
    );
  if (Tasks[0].Stdin)
    throw wrongField(
      ["Tasks", 0, "Stdin"],
      "under this trigger, each message is the standard input",
      "Mount the file with InputSources.",
    );
  if (storesEachRun({ Type, Trigger, Tasks }))
    throw wrongField(
      ["Trigger", field],
      "its runs are too many to store a result of each",
      "Use the publisher mqtt, http or s3, or append to a directory on the node that a Cron job uploads.",
    );
  if (!Trigger.MQTT) return;
  const incoming = withoutShare(Trigger.MQTT.Topic);
  const onSite = siteOutputOf(task.Publisher)?.Topic;
  if (onSite !== undefined && covers(incoming, topicFilterOf(onSite, incoming)))
    throw wrongField(
      ["Tasks", 0, "Publisher"],
      "its Topic would fire the Trigger again, for ever",
      "Publish outside the trigger's Topic.",
    );
}
