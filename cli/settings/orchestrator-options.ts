import { Option } from "commander";
import { parseS3Address, parseWebUrl, type S3Location } from "../../core/model/task/storage.ts";
import {
  durationUpTo,
  expandHome,
  parseBrokerUrl,
  parseCapacity,
  parseHost,
  parseStoreUrl,
  wholeNumberUpTo,
} from "./flag-values.ts";
import { type DaemonFlags, portOption, repeatable } from "./options.ts";
import { Setting } from "./setting.ts";

export interface OrchestratorFlags extends DaemonFlags {
  advertise?: string;
  apiHost: string;
  apiPort: number;
  mqttPort: number;
  httpsPort: number;
  resultsBucket?: S3Location;
  apiAuth: "remote" | "all";
  apiCert?: string;
  apiKey?: string;
  broker?: string;
  certificateLifetime?: number;
  retain?: number;
  retainJobs?: number;
  retainSize?: number;
  acceptLoss?: boolean;
  allowWebhook: string[];
  notify: string[];
  offlineAfter?: number;
  store?: string;
  blobs?: S3Location;
}

export function standbyOptions(): Option[] {
  return [
    new Setting(
      "--store <postgres://…>",
      "keep the fleet in PostgreSQL, which standbys can share",
    ).parsedBy(parseStoreUrl),
    new Setting(
      "--blobs <s3://bucket/prefix>",
      "with --store, where modules, logs and results go",
    ).parsedBy(parseS3Address),
  ];
}

export function orchestratorOptions(advertiseHelp: string): Option[] {
  return [
    new Setting("--advertise <host>", advertiseHelp).parsedBy(parseHost),
    new Setting("--api-host <host>", "the address of the API; 0.0.0.0 for every one").default(
      "127.0.0.1",
    ),
    portOption("--api-port", "the API's port", 1234),
    new Setting("--api-auth <whose>", "whose calls need a token: other machines', or all")
      .choices(["remote", "all"])
      .default("remote"),
    new Setting("--api-cert <file>", "serve the API over TLS with this certificate").argParser(
      expandHome,
    ),
    new Setting("--api-key <file>", "that certificate's key").argParser(expandHome),
    new Setting(
      "--broker <url>",
      "use this broker, set up with `dunlin broker-config`, and not the embedded one",
    ).parsedBy(parseBrokerUrl),
    portOption("--mqtt-port", "the broker's port, which may be the same as --https-port", 8883),
    portOption("--https-port", "the port for agents' enrolment and transfers", 8443),
    new Setting(
      "--results-bucket <s3://bucket/prefix>",
      "where the publisher s3managed puts results",
    ).parsedBy(parseS3Address),
    new Setting(
      "--certificate-lifetime <duration>",
      "how long a node's certificate lasts; it renews itself (default: 90d)",
    ).argParser(durationUpTo("3650d", "3s")),
    new Option(
      "--accept-loss",
      "start although the store has lost changes, and go on without them",
    ),
    new Setting("--retain <duration>", "how long ended jobs are kept (default: 30d)").argParser(
      durationUpTo("3650d", "1s"),
    ),
    new Setting(
      "--retain-jobs <n>",
      "how many ended jobs are kept (default: 100000, fewer on a small disk)",
    ).argParser(wholeNumberUpTo(1e9)),
    new Setting(
      "--retain-size <size>",
      "the space for modules, logs and results (default: half of the disk, up to 10GiB)",
    ).parsedBy(parseCapacity),
    repeatable(
      new Setting(
        "--allow-webhook <url>",
        "let jobs' notifications go to this address, and below it",
      ),
      (url) => parseWebUrl(url).href,
    ),
    repeatable(
      new Setting("--notify <url>", "call this when any node goes offline, or any rollout reverts"),
      (url) => parseWebUrl(url).href,
    ),
    new Setting(
      "--offline-after <duration>",
      "how long a node is disconnected before it is reported (default: 2m)",
    ).argParser(durationUpTo("30d", "1s")),
  ];
}
