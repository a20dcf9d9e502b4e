import type { Option } from "commander";
import type { Addresses } from "../../agent/link/identity.ts";
import { parseCpu } from "../../core/base/units.ts";
import { normalForwardAddress } from "../../core/model/net/forward-address.ts";
import type { NetworkReach } from "../../core/model/net/network.ts";
import { parseWebUrl } from "../../core/model/task/storage.ts";
import { FLEET_SIGNER } from "../../core/model/upgrade.ts";
import type { IpfsSettings } from "../../core/remote/ipfs/access.ts";
import { parseProxyUrl } from "../../core/remote/proxy-rules.ts";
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
  parseName,
  parseNetworkReach,
  parseOrchestratorUrl,
  parsePool,
  parseSigner,
  parseSiteBroker,
  wholeNumberUpTo,
} from "./flag-values.ts";
import { type DaemonFlags, daemonOptions, ipfsOptions, repeatable, s3Option } from "./options.ts";
import { checkLimit, checkResource } from "./resource-flags.ts";
import { Setting } from "./setting.ts";

export interface AgentFlags extends DaemonFlags, IpfsSettings {
  name?: string;
  label: string[];
  allowPath: string[];
  allowAddress: string[];
  allowNetwork?: NetworkReach;
  allowDevice: string[];
  allowEnv: string[];
  allowForward: string[];
  siteBroker?: string;
  allowTopic: string[];
  monthlyBudget?: number;
  budgetResetDay?: number;
  dockerHost?: string[];
  cpu?: number;
  memory?: number;
  disk?: number;
  gpus?: number;
  resource: string[];
  maxPerJob: string[];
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
  queueSize?: number;
  stallTimeout?: number;
  uploadPatience?: number;
  proxy?: string;
  proxyBypass: string[];
  extraCa?: string;
}

export function agentOptions(): Option[] {
  return [
    new Setting(
      "--name <name>",
      "the node's name, which may hold {serial} (default: the host's name and a suffix)",
    ).parsedBy(parseName),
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
      .parsedBy(parseNetworkReach),
    repeatable(
      new Setting(
        "--allow-device <path>",
        "let containers use this device, those below it, or those that match PREFIX*",
      ),
    ),
    repeatable(
      new Setting(
        "--allow-env <name>",
        "let jobs read this variable of the agent, or those that match PREFIX*",
      ),
    ),
    repeatable(
      new Setting(
        "--allow-forward <host:port>",
        "let admins reach this address with dunlin forward",
      ),
      normalForwardAddress,
    ),
    new Setting(
      "--site-broker <url>",
      "the site's own MQTT broker, for triggers and the publisher mqtt",
    ).parsedBy(parseSiteBroker),
    repeatable(
      new Setting(
        "--allow-topic <filter[:rw]>",
        "let jobs subscribe to these topics on the site's broker, and with :rw publish",
      ),
      checkTopicRule,
    ),
    new Setting(
      "--monthly-budget <size>",
      "on a metered link, how much may be transferred in a month",
    ).parsedBy(parseCapacity),
    new Setting(
      "--budget-reset-day <day>",
      "the day of the month on which the budget resets (default: 1)",
    ).argParser(wholeNumberUpTo(28)),
    new Setting(
      "--docker-host <socket>",
      "Docker's or Podman's socket, or none (default: DOCKER_HOST, or the standard paths)",
    ).parsedBy(parseDockerHost),
    new Setting("--cpu <cores>", "what jobs may use (default: 80% of the cores)").parsedBy(
      parseCpu,
    ),
    new Setting("--memory <size>", "what jobs may use (default: 80% of the memory)").parsedBy(
      parseCapacity,
    ),
    new Setting("--disk <size>", "what jobs may reserve (default: 80% of what is free)").parsedBy(
      parseCapacity,
    ),
    new Setting("--gpus <n>", "how many GPUs jobs may reserve (default: all)").argParser(
      wholeNumberUpTo(1024),
    ),
    repeatable(
      new Setting(
        "--resource <name=count|path>",
        "offer a resource that tasks take turns with, such as tpu=2 or tpu=/dev/apex_0",
      ),
      checkResource,
    ),
    repeatable(
      new Setting(
        "--max-per-job <resource=amount>",
        "the most that one job may reserve here, such as memory=512MiB",
      ),
      checkLimit,
    ),
    new Setting(
      "--max-executions <n>",
      "how many tasks it takes on at once (default: 64)",
    ).argParser(wholeNumberUpTo(1024)),
    new Setting(
      "--min-cpu <cores>",
      "leave batch and service tasks that ask for less to other nodes",
    ).parsedBy(parseCpu),
    new Setting("--min-memory <size>", "like --min-cpu, for memory").parsedBy(parseCapacity),
    new Setting(
      "--pool <name>",
      "take only the batch and service jobs that name this Pool",
    ).parsedBy(parsePool),
    new Setting(
      "--address <ip>",
      "where other members of a gang reach it (default: its first IPv4 address)",
    ).parsedBy(parseAddress),
    new Setting(
      "--max-temperature <celsius>",
      "what counts as too hot (default: the board's own limit)",
    ).argParser(wholeNumberUpTo(200)),
    new Setting("--on-poor-health <action>", "when hot, undervolted, or low on battery or disk")
      .choices(["decline", "bid"])
      .default("decline"),
    new Setting("--stateless <action>", "what to do with jobs that have no inputs")
      .choices(["accept", "reject"])
      .default("accept"),
    new Setting("--locality <where>", "with local, take only jobs whose inputs are on the node")
      .choices(["anywhere", "local"])
      .default("anywhere"),
    new Setting("--hold-bids <which>", "the jobs that wait for `dunlin job approve`")
      .choices(["none", "networked", "all"])
      .default("none"),
    new Setting("--probe-exec <command>", "ask this command whether to bid"),
    new Setting("--probe-http <url>", "ask this URL whether to bid").parsedBy(
      (url) => parseWebUrl(url).href,
    ),
    new Setting(
      "--probe-timeout <duration>",
      "how long the probes may take (default: 10s)",
    ).argParser(durationUpTo("20s")),
    new Setting(
      "--cache-size <size>",
      "for fetched inputs (default: 10% of the disk, up to 10GiB)",
    ).parsedBy(parseCapacity),
    new Setting(
      "--keep-size <size>",
      "for results that stay on the node (default: as for the cache)",
    ).parsedBy(parseCapacity),
    new Setting(
      "--queue-size <size>",
      "for the messages of triggers, shared among their jobs (default: as for the cache)",
    ).parsedBy(parseCapacity),
    new Setting(
      "--stall-timeout <duration>",
      "how long a transfer may make no progress (default: 30s)",
    ).argParser(durationUpTo("1h")),
    new Setting(
      "--upload-patience <duration>",
      "how long an upload may keep failing (default: 10m)",
    ).argParser(durationUpTo("365d")),
    ...ipfsOptions(),
    new Setting(
      "--proxy <url>",
      "the site's HTTP proxy, or none (default: HTTPS_PROXY and HTTP_PROXY)",
    ).parsedBy((url) => (url === "none" ? url : parseProxyUrl(url))),
    repeatable(
      new Setting("--proxy-bypass <host>", "reach this host without the proxy, as NO_PROXY does"),
    ),
    new Setting("--extra-ca <file>", "trust this CA too, for servers outside the fleet").argParser(
      expandHome,
    ),
  ];
}

/** The flags of an agent that runs on its own, outside `up`. */
export interface DeviceFlags extends AgentFlags {
  join?: string;
  /** Once the settings are applied, this is the boot file that was read. */
  bootFile?: string;
  /** The errors in the boot file. They are not fatal on a device that has already joined. */
  bootProblems?: string[];
  orchestrator: string[];
  broker?: string;
  allowUpgrade: string[];
  allowSetting: string[];
}

export function deviceOptions(): Option[] {
  return [
    ...daemonOptions(),
    new Setting("--join <token>", "enrol with this token; needed only the first time"),
    new Setting(
      "--boot-file <file>",
      "more settings, and a token that is erased once used (default: dunlin.yaml on the boot partition)",
    ).argParser(expandHome),
    ...addressOptions(),
    ...agentOptions(),
    new Setting(
      "--allow-upgrade [key]",
      "take bundles that the fleet has signed, or this key; repeatable",
    )
      .preset(FLEET_SIGNER)
      .default([], "none")
      .argParser((value, earlier: string[]) => [...earlier, ...checked(parseSigner)(value)]),
  ];
}

/** The settings that a device's owner can let the orchestrator change. */
export function changeableOptions(): Option[] {
  return [...addressOptions(), ...agentOptions(), s3Option()].filter(
    (option) => option.name() !== "name",
  );
}

function addressOptions(): Option[] {
  return [
    repeatable(
      new Setting(
        "--orchestrator <url>",
        "the orchestrator's HTTPS address, in place of the one that the device has learned",
      ),
      parseOrchestratorUrl,
    ),
    new Setting("--broker <url>", "the broker's address, in place of the learned one").parsedBy(
      parseBrokerUrl,
    ),
  ];
}

export function addressesIn({ orchestrator, broker }: DeviceFlags): Addresses {
  return { httpsUrls: orchestrator.length > 0 ? orchestrator : undefined, brokerUrl: broker };
}
