import { homedir } from "node:os";
import { join } from "node:path";
import { InvalidArgumentError, Option } from "commander";
import { DunlinError, invalid } from "../core/model/errors.ts";
import { bareHost } from "../core/model/hosts.ts";
import { NODE_NAME, NODE_NAME_HINT } from "../core/model/node.ts";
import { MiB, parseBytes, parseCpu } from "../core/model/resources.ts";
import { LABEL_KEY, LABEL_KEY_HINT, parsePairs } from "../core/model/selectors.ts";
import { LOG_LEVELS, type LogLevel } from "../core/platform/logger.ts";
import { Setting } from "./settings.ts";

/** The flags that several commands share, and what each group parses to. */

export interface DaemonFlags {
  dataDir: string;
  logLevel: LogLevel;
}

export function daemonOptions(): Option[] {
  return [
    new Setting("--data-dir <directory>", "where keys and state are kept")
      .argParser(expandHome)
      .default(join(homedir(), ".dunlin"), "~/.dunlin"),
    new Setting("--log-level <level>", "the least that is logged")
      .choices(LOG_LEVELS)
      .default("info"),
    configOption(),
  ];
}

export interface OrchestratorFlags extends DaemonFlags {
  advertise?: string;
  apiHost: string;
  apiPort: number;
  mqttPort: number;
  httpsPort: number;
}

export function orchestratorOptions(advertiseHelp: string): Option[] {
  return [
    new Setting("--advertise <host>", advertiseHelp).argParser(checked(parseHost)),
    new Setting("--api-host <host>", "the loopback address of the API").default("127.0.0.1"),
    portOption("--api-port", "the API's port", 1234),
    portOption("--mqtt-port", "the broker's port", 8883),
    portOption("--https-port", "the port for agents' enrolment and transfers", 8443),
  ];
}

export interface AgentFlags extends DaemonFlags {
  name?: string;
  label: string[];
  allowPath: string[];
  cpu?: number;
  memory?: number;
  disk?: number;
  gpus?: number;
  maxTemperature?: number;
  onPoorHealth: "decline" | "bid";
  stateless: "accept" | "reject";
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
      "--max-temperature <celsius>",
      "what counts as too hot (default: 10 below critical)",
    ).argParser(wholeNumberUpTo(200)),
    new Setting("--on-poor-health <action>", "when hot, undervolted, or low on battery or disk")
      .choices(["decline", "bid"])
      .default("decline"),
    new Setting("--stateless <action>", "what to do with jobs that have no inputs")
      .choices(["accept", "reject"])
      .default("accept"),
  ];
}

export interface ClientFlags {
  api?: string;
  apiPort: number;
  namespace?: string;
}

export function clientOptions(): Option[] {
  return [
    new Setting("--api <url>", "the orchestrator's API (default: http://127.0.0.1:1234)"),
    portOption("--api-port", "the API's port on this machine", 1234),
    configOption(),
  ];
}

export function jobOptions(): Option[] {
  return [new Setting("--namespace <name>", "the job's namespace"), ...clientOptions()];
}

export interface OutputFlags extends ClientFlags {
  output: "table" | "json";
}

export function outputOption(): Option {
  return new Option("-o, --output <format>", "how to print it")
    .choices(["table", "json"])
    .default("table");
}

export interface ListFlags extends OutputFlags {
  labels: string[];
  limit: number;
}

export function listOptions(usualLimit: number): Option[] {
  return [
    repeatable(new Option("-l, --labels <selector>", "only those whose labels match")),
    new Option("--limit <n>", "the most to show; 0 for all")
      .argParser(wholeNumberUpTo(1e9))
      .default(usualLimit),
    outputOption(),
  ];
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

function configOption(): Option {
  return new Option("--config <file>", "a YAML file of settings").env("DUNLIN_CONFIG");
}

function portOption(flag: string, description: string, usual: number): Option {
  return new Setting(`${flag} <port>`, description)
    .argParser(wholeNumberUpTo(65_535))
    .default(usual);
}

function wholeNumberUpTo(max: number): (value: string) => number {
  return (value) => {
    if (/^\d+$/.test(value) && Number(value) <= max) return Number(value);
    throw new InvalidArgumentError(`Give a whole number from 0 to ${max}.`);
  };
}

/** Has Commander report our own errors, together with the flag's name. */
function checked<T>(parse: (value: string) => T): (value: string) => T {
  return (value) => {
    try {
      return parse(value);
    } catch (error) {
      throw error instanceof DunlinError ? new InvalidArgumentError(error.hint) : error;
    }
  };
}

function parseName(name: string): string {
  if (NODE_NAME.test(name)) return name;
  throw invalid("not a node's name", NODE_NAME_HINT);
}

/** A shell does this for flags, but nothing does for variables and files. */
function expandHome(path: string): string {
  return path.replace(/^~(?=$|[/:])/, homedir);
}

function parseCapacity(size: string): number {
  if (parseBytes(size) >= MiB) return parseBytes(size);
  throw invalid(
    "too little",
    "That is less than 1 MiB. Write the size with its unit, like 512MiB.",
  );
}

function checkLabel(pair: string): string {
  const [key = ""] = Object.keys(parsePairs([pair]));
  if (LABEL_KEY.test(key)) return pair;
  throw invalid("not a label's key", LABEL_KEY_HINT);
}

function parseHost(host: string): string {
  const bare = bareHost(host);
  const isIPv6 = URL.canParse(`http://[${bare}]`);
  if ((isIPv6 || /^[\w.-]+$/.test(bare)) && bare !== "0.0.0.0" && bare !== "::") return bare;
  throw invalid(
    "not a host",
    "Give the name or address that devices can reach, with no scheme and no port.",
  );
}
