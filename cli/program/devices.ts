import { type Command, Option } from "commander";
import type { Settings } from "../../core/model/upgrade.ts";
import { deviceOptions } from "../settings/agent-options.ts";
import { applyFallback } from "../settings/apply-settings.ts";
import { durationUpTo } from "../settings/flag-values.ts";
import { mergedList } from "../settings/merged-list.ts";
import { command, outputOption, repeatable } from "../settings/options.ts";
import { checkSettingRule } from "../settings/remote-settings.ts";
import { Setting, settingsIn } from "../settings/setting.ts";
import type { WholeProgram } from "../settings/settings-file.ts";

/** The commands that run on a device. Each accepts all of the agent's flags, so one line works for all. */
export function addDeviceCommands(program: Command, wholeProgram: WholeProgram): void {
  const agent = command(program, "agent", "Run an agent on this device", allOptions()).action(
    async (flags) => (await import("../commands/agent.ts")).agent(flags),
  );

  const typed: Settings = {};
  command(agent, "install", "Set the agent up as a systemd service, with these settings", [
    repeatable(
      new Option("--group <name>", "put the agent's user into this group, such as docker"),
    ),
    new Option("--root <directory>", "install into the image that is mounted here").default("/"),
    ...allOptions().map((option) => recordTyped(option, typed)),
  ]).action(async (flags, self: Command) => {
    const { installAgent } = await import("../commands/agent-install.ts");
    await installAgent(flags, async (earlierFile) => {
      if (!earlierFile) return typed;
      const added = takeLists(self, typed);
      await applyFallback(wholeProgram, self, earlierFile);
      for (const [name, values] of Object.entries(added))
        typed[name] = mergedList(name, typed[name] ?? [], values);
      return typed;
    });
  });

  command(
    agent,
    "first-boot",
    "Move the join token from the boot partition to the data directory, as its unit does",
    optionsShowing(["data-dir", "config", "boot-file"]),
  ).action(async (flags) => (await import("../daemons/first-boot.ts")).moveToken(flags));

  command(program, "doctor", "Check this device, and say how to fix what is wrong", [
    ...optionsShowing([
      "data-dir",
      "config",
      "allow-path",
      "docker-host",
      "join",
      "broker",
      "proxy",
    ]),
    new Option("--timeout <duration>", "how long each server may take")
      .argParser(durationUpTo("10m"))
      .default(10_000, "10s"),
    outputOption(),
  ]).action(async (flags) => (await import("../commands/doctor.ts")).doctor(flags));
}

function allOptions(): Option[] {
  return [
    ...deviceOptions(),
    repeatable(
      new Setting(
        "--allow-setting <name[=limit]>",
        "let the orchestrator change this setting, to what matches a pattern or lies in MIN..MAX",
      ),
      checkSettingRule,
    ),
  ];
}

function optionsShowing(names: string[]): Option[] {
  return allOptions().map((option) => option.hideHelp(!names.includes(option.name())));
}

/** Records each valid value in `typed` as it was given, for the service's settings file. */
function recordTyped(option: Option, typed: Settings): Option {
  if (!(option instanceof Setting)) return option;
  const { parseArg, isList } = option;
  if (option.name() === "data-dir") option.defaultValueDescription = "/var/lib/dunlin";
  return option.argParser((value, earlier) => {
    const parsed = parseArg ? parseArg(value, earlier) : value;
    typed[option.name()] = [...((isList && typed[option.name()]) || []), value];
    return parsed;
  });
}

/** Removes the typed lists and returns them, so that an earlier install's lists are read too. */
function takeLists(install: Command, typed: Settings): Settings {
  const lists: Settings = {};
  for (const setting of settingsIn(install)) {
    const [name, values] = [setting.name(), typed[setting.name()]];
    if (!values || !setting.isList) continue;
    lists[name] = values;
    typed[name] = [];
    install.setOptionValueWithSource(setting.attributeName(), [], "default");
  }
  return lists;
}
