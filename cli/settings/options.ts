import { join } from "node:path";
import { type Command, Option } from "commander";
import { parseEndpoint } from "../../core/model/task/storage.ts";
import { homeDirectory } from "../../core/platform/files.ts";
import { LOG_LEVELS, type LogLevel } from "../../core/platform/logger.ts";
import type { OutputFlags } from "../terminal/output.ts";
import {
  checked,
  checkNotEmpty,
  durationUpTo,
  expandHome,
  wholeNumberUpTo,
} from "./flag-values.ts";
import { Setting } from "./setting.ts";

/** The flags that several commands share, and what each group parses to. */

export function s3Option(): Option {
  const help = "the S3 service that the AWS_* credentials are for (default: Amazon's)";
  return new Setting("--s3-endpoint <url>", help).parsedBy(parseEndpoint);
}

export function ipfsOptions(): Option[] {
  return [
    new Setting("--ipfs-api <url>", "Kubo's RPC API, such as http://127.0.0.1:5001").parsedBy(
      parseEndpoint,
    ),
    new Setting("--ipfs-gateway <url>", "an IPFS gateway to read from").parsedBy(parseEndpoint),
  ];
}

export interface DaemonFlags {
  s3Endpoint?: string;
  dataDir: string;
  logLevel: LogLevel;
}

export function dataDirOption(): Option {
  return new Setting("--data-dir <directory>", "where keys and state are kept")
    .argParser(expandHome)
    .default(join(homeDirectory(), ".dunlin"), "~/.dunlin");
}

export function daemonOptions(): Option[] {
  return [
    dataDirOption(),
    new Setting("--log-level <level>", "the lowest level that is logged")
      .choices(LOG_LEVELS)
      .default("info"),
    s3Option(),
    configOption(),
  ];
}

export interface ClientFlags extends OutputFlags {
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
    new Setting(
      "--api-timeout <duration>",
      "how long the API may be silent (default: 30s)",
    ).argParser(durationUpTo("1h")),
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

export function limitOption(defaultValue: number): Option {
  return new Option("--limit <n>", "the most to show; 0 for all")
    .argParser(wholeNumberUpTo(1e9))
    .default(defaultValue);
}

export function listOptions(defaultLimit: number): Option[] {
  return [
    repeatable(new Option("-l, --labels <selector>", "only those whose labels match")),
    limitOption(defaultLimit),
  ];
}

export function selectorOption(): Option {
  return repeatable(
    new Option("-s, --selector <selector>", "the nodes whose labels match"),
    checkNotEmpty,
  );
}

export function command(
  parent: Command,
  usage: string,
  description: string,
  options: Option[] = [],
): Command {
  const child = parent.command(usage).description(description);
  for (const option of options) child.addOption(option);
  return child;
}

/** A command that calls the API. The client's flags follow its own. */
export function apiCommand(
  parent: Command,
  usage: string,
  help: string,
  own: Option[] = [],
): Command {
  return command(parent, usage, help, [...own, ...clientOptions()]);
}

/** A command that calls the API within a namespace. */
export function jobCommand(
  parent: Command,
  usage: string,
  help: string,
  own: Option[] = [],
): Command {
  return command(parent, usage, help, [...own, ...jobOptions()]);
}

export function repeatable(
  option: Option,
  read: (value: string, earlier: string[]) => string = (value) => value,
): Option {
  option.description += "; repeatable";
  return option
    .default([], "none")
    .argParser((value, earlier: string[]) => [
      ...earlier,
      checked((typed) => read(typed, earlier))(value),
    ]);
}

export function configOption(): Option {
  return new Option("--config <file>", "a YAML file of settings").env("DUNLIN_CONFIG");
}

export function portOption(flag: string, description: string, defaultValue: number): Option {
  return new Setting(`${flag} <port>`, description)
    .argParser(wholeNumberUpTo(65_535))
    .default(defaultValue);
}

/** Removes `--output`, for a command whose output has a fixed format. */
export function withoutOutput(options: Option[]): Option[] {
  return options.filter((option) => option.name() !== "output");
}
