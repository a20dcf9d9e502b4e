import { homedir } from "node:os";
import { join } from "node:path";
import { type Command, Option } from "commander";
import type { NetworkReach } from "../core/model/network.ts";
import { parseCpu } from "../core/model/resources.ts";
import {
  parseEndpoint,
  parseS3Address,
  parseWebUrl,
  type S3Location,
} from "../core/model/storage.ts";
import { LOG_LEVELS, type LogLevel } from "../core/platform/logger.ts";
import {
  checkAddressRange,
  checked,
  checkLabel,
  checkTopicRule,
  durationUpTo,
  expandHome,
  parseAddress,
  parseBrokerUrl,
  parseCapacity,
  parseDockerHost,
  parseHost,
  parseName,
  parseNetworkReach,
  parsePool,
  parseSiteBroker,
  parseStoreUrl,
  wholeNumberUpTo,
} from "./flag-values.ts";
import { Setting } from "./settings.ts";

/** The flags that several commands share, and what each group parses to. */

export interface S3Flags {
  s3Endpoint?: string;
}

export function s3Option(): Option {
  const help = "the S3 service that the AWS_* credentials are for (default: Amazon's)";
  return new Setting("--s3-endpoint <url>", help).argParser(checked(parseEndpoint));
}

export interface IpfsFlags {
  ipfsApi?: string;
  ipfsGateway?: string;
}

export function ipfsOptions(): Option[] {
  return [
    new Setting("--ipfs-api <url>", "Kubo's RPC API, such as http://127.0.0.1:5001").argParser(
      checked(parseEndpoint),
    ),
    new Setting("--ipfs-gateway <url>", "an IPFS gateway to read from").argParser(
      checked(parseEndpoint),
    ),
  ];
}

export interface DaemonFlags extends S3Flags {
  dataDir: string;
  logLevel: LogLevel;
}

export function dataDirOption(): Option {
  return new Setting("--data-dir <directory>", "where keys and state are kept")
    .argParser(expandHome)
    .default(join(homedir(), ".dunlin"), "~/.dunlin");
}

export function daemonOptions(): Option[] {
  return [
    dataDirOption(),
    new Setting("--log-level <level>", "the least that is logged")
      .choices(LOG_LEVELS)
      .default("info"),
    s3Option(),
    configOption(),
  ];
}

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

export function sharingOptions(): Option[] {
  return [
    new Setting(
      "--store <postgres://…>",
      "keep the fleet in PostgreSQL, which standbys can share",
    ).argParser(checked(parseStoreUrl)),
    new Setting(
      "--blobs <s3://bucket/prefix>",
      "with --store, where modules, logs and results go",
    ).argParser(checked(parseS3Address)),
  ];
}

export function orchestratorOptions(advertiseHelp: string): Option[] {
  return [
    new Setting("--advertise <host>", advertiseHelp).argParser(checked(parseHost)),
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
    ).argParser(checked(parseBrokerUrl)),
    portOption("--mqtt-port", "the broker's port", 8883),
    portOption("--https-port", "the port for agents' enrolment and transfers", 8443),
    new Setting(
      "--results-bucket <s3://bucket/prefix>",
      "where the publisher s3managed puts results",
    ).argParser(checked(parseS3Address)),
    new Setting(
      "--certificate-lifetime <duration>",
      "of nodes' certificates, which renew themselves (default: 90d)",
    ).argParser(durationUpTo("3650d", "3s")),
    new Option(
      "--accept-loss",
      "start although the store has lost changes, and go on without them",
    ),
    new Setting("--retain <duration>", "how long ended jobs are kept (default: 30d)").argParser(
      durationUpTo("3650d", "1s"),
    ),
    new Setting("--retain-jobs <n>", "how many of them (default: 100000)").argParser(
      wholeNumberUpTo(1e9),
    ),
    new Setting(
      "--retain-size <size>",
      "how much of modules, logs and results (default: 10GiB)",
    ).argParser(checked(parseCapacity)),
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

export interface AgentFlags extends DaemonFlags, IpfsFlags {
  name?: string;
  label: string[];
  allowPath: string[];
  allowAddress: string[];
  allowNetwork?: NetworkReach;
  allowDevice: string[];
  allowEnv: string[];
  siteBroker?: string;
  allowTopic: string[];
  monthlyBudget?: number;
  budgetResetDay?: number;
  dockerHost?: string[];
  cpu?: number;
  memory?: number;
  disk?: number;
  gpus?: number;
  maxExecutions?: number;
  minCpu?: number;
  minMemory?: number;
  pool?: string;
  address?: string;
  maxTemperature?: number;
  onPoorHealth: "decline" | "bid";
  stateless: "accept" | "reject";
  locality: "anywhere" | "local";
  holdBids: "none" | "networked" | "all";
  probeExec?: string;
  probeHttp?: string;
  probeTimeout?: number;
  cacheSize?: number;
  keepSize?: number;
  stallTimeout?: number;
  uploadPatience?: number;
}

export function agentOptions(): Option[] {
  return [
    new Setting(
      "--name <name>",
      "the node's name (default: the host's name and a suffix)",
    ).argParser(checked(parseName)),
    repeatable(new Setting("--label <key=value>", "label the node"), checkLabel),
    repeatable(
      new Setting("--allow-path <path[:rw]>", "let jobs mount this path, or any below it"),
      expandHome,
    ),
    repeatable(
      new Setting("--allow-address <cidr>", "let jobs reach these addresses, beside public ones"),
      checkAddressRange,
    ),
    new Setting("--allow-network [kind]", "take jobs that ask for networking: all, or only http")
      .preset("all")
      .argParser(checked(parseNetworkReach)),
    repeatable(
      new Setting(
        "--allow-device <path>",
        "let containers use this device, or any below it or that it starts with *",
      ),
    ),
    repeatable(
      new Setting(
        "--allow-env <name>",
        "let jobs read this variable of the agent's, or any that it starts with *",
      ),
    ),
    new Setting(
      "--site-broker <url>",
      "the site's own MQTT broker, for triggers and the publisher mqtt",
    ).argParser(checked(parseSiteBroker)),
    repeatable(
      new Setting(
        "--allow-topic <filter[:rw]>",
        "let jobs subscribe to these topics there, and with :rw publish",
      ),
      checkTopicRule,
    ),
    new Setting(
      "--monthly-budget <size>",
      "on a metered link, how much may be moved in a month",
    ).argParser(checked(parseCapacity)),
    new Setting(
      "--budget-reset-day <day>",
      "the day of the month on which that starts over (default: 1)",
    ).argParser(wholeNumberUpTo(28)),
    new Setting(
      "--docker-host <socket>",
      "Docker's or Podman's, or none (default: DOCKER_HOST, or the usual ones)",
    ).argParser(checked(parseDockerHost)),
    new Setting("--cpu <cores>", "what jobs may use (default: 80% of the cores)").argParser(
      checked(parseCpu),
    ),
    new Setting("--memory <size>", "what jobs may use (default: 80% of the memory)").argParser(
      checked(parseCapacity),
    ),
    new Setting("--disk <size>", "what jobs may reserve (default: 80% of what is free)").argParser(
      checked(parseCapacity),
    ),
    new Setting("--gpus <n>", "how many GPUs jobs may reserve (default: all)").argParser(
      wholeNumberUpTo(1024),
    ),
    new Setting(
      "--max-executions <n>",
      "how many tasks it takes on at once (default: 64)",
    ).argParser(wholeNumberUpTo(1024)),
    new Setting(
      "--min-cpu <cores>",
      "leave batch and service tasks that ask for less to other nodes",
    ).argParser(checked(parseCpu)),
    new Setting("--min-memory <size>", "the same, for memory").argParser(checked(parseCapacity)),
    new Setting(
      "--pool <name>",
      "take only the batch and service jobs that name this Pool",
    ).argParser(checked(parsePool)),
    new Setting(
      "--address <ip>",
      "where other members of a gang reach it (default: its first IPv4 address)",
    ).argParser(checked(parseAddress)),
    new Setting(
      "--max-temperature <celsius>",
      "what counts as too hot (default: 10 below critical)",
    ).argParser(wholeNumberUpTo(200)),
    new Setting("--on-poor-health <action>", "when hot, undervolted, or low on battery or disk")
      .choices(["decline", "bid"])
      .default("decline"),
    new Setting("--stateless <action>", "what to do with jobs that have no inputs")
      .choices(["accept", "reject"])
      .default("accept"),
    new Setting("--locality <where>", "where the inputs of the jobs that it takes may be")
      .choices(["anywhere", "local"])
      .default("anywhere"),
    new Setting("--hold-bids <which>", "the jobs that wait for `dunlin job approve`")
      .choices(["none", "networked", "all"])
      .default("none"),
    new Setting("--probe-exec <command>", "ask this command whether to bid"),
    new Setting("--probe-http <url>", "ask this URL whether to bid").argParser(
      checked((url) => parseWebUrl(url).href),
    ),
    new Setting(
      "--probe-timeout <duration>",
      "how long the probes may take (default: 10s)",
    ).argParser(durationUpTo("20s")),
    new Setting(
      "--cache-size <size>",
      "for fetched inputs (default: 10% of the disk, up to 10GiB)",
    ).argParser(checked(parseCapacity)),
    new Setting(
      "--keep-size <size>",
      "for results that stay on the node (default: the same)",
    ).argParser(checked(parseCapacity)),
    new Setting(
      "--stall-timeout <duration>",
      "how long a transfer may stand still (default: 30s)",
    ).argParser(durationUpTo("1h")),
    new Setting(
      "--upload-patience <duration>",
      "how long an upload may keep failing (default: 10m)",
    ).argParser(durationUpTo("365d")),
    ...ipfsOptions(),
  ];
}

export interface ClientFlags {
  output: "table" | "json" | "yaml";
  api?: string;
  apiCa?: string;
  apiTimeout?: number;
  token?: string;
  apiPort: number;
  namespace?: string;
  jobVersion?: number;
}

export function clientOptions(): Option[] {
  return [
    new Setting("--api <url>", "the orchestrator's API (default: http://127.0.0.1:1234)"),
    portOption("--api-port", "the API's port on this machine", 1234),
    new Setting("--token <token>", "an API token; best given as DUNLIN_TOKEN"),
    new Setting(
      "--api-ca <file>",
      "the CA of the API's certificate, if it is not a public one",
    ).argParser(expandHome),
    new Setting("--api-timeout <duration>", "how long it may be silent (default: 30s)").argParser(
      durationUpTo("1h"),
    ),
    new Setting("--context <name>", "a saved context, in place of the current one").conflicts([
      "api",
      "apiPort",
    ]),
    outputOption(),
    configOption(),
  ];
}

export function jobOptions(): Option[] {
  return [new Setting("--namespace <name>", "the job's namespace"), ...clientOptions()];
}

export function versionOption(): Option {
  return new Option(
    "--job-version <n>",
    "an earlier version, such as the one before a rerun",
  ).argParser(wholeNumberUpTo(1e9));
}

export function outputOption(): Option {
  return new Option("-o, --output <format>", "how to print it")
    .choices(["table", "json", "yaml"])
    .default("table");
}

export interface ListFlags extends ClientFlags {
  labels: string[];
  limit: number;
}

export function limitOption(usual: number): Option {
  return new Option("--limit <n>", "the most to show; 0 for all")
    .argParser(wholeNumberUpTo(1e9))
    .default(usual);
}

export function listOptions(usualLimit: number): Option[] {
  return [
    repeatable(new Option("-l, --labels <selector>", "only those whose labels match")),
    limitOption(usualLimit),
  ];
}

export function command(
  parent: Command,
  usage: string,
  description: string,
  options: Option[],
): Command {
  const child = parent.command(usage).description(description);
  for (const option of options) child.addOption(option);
  return child;
}

export function repeatable(
  option: Option,
  read: (value: string) => string = (value) => value,
): Option {
  const parse = checked(read);
  option.description += "; repeatable";
  return option
    .default([], "none")
    .argParser((value, earlier: string[]) => [...earlier, parse(value)]);
}

export function configOption(): Option {
  return new Option("--config <file>", "a YAML file of settings").env("DUNLIN_CONFIG");
}

function portOption(flag: string, description: string, usual: number): Option {
  return new Setting(`${flag} <port>`, description)
    .argParser(wholeNumberUpTo(65_535))
    .default(usual);
}

/** For a command whose answer has a format of its own. */
export function withoutOutput(options: Option[]): Option[] {
  return options.filter((option) => option.name() !== "output");
}
