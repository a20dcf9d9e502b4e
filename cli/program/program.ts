import { Command } from "commander";
import { VERSION } from "../../core/platform/package.ts";
import { applySettings } from "../settings/apply-settings.ts";
import { printStderr, withoutPassword } from "../terminal/print.ts";
import { addAdministration, addServers } from "./administration.ts";
import { addApply } from "./apply.ts";
import { addCompletion } from "./completion-command.ts";
import { addContexts, addSecrets, addTokens } from "./credentials.ts";
import { addDeviceCommands } from "./devices.ts";
import { addExamples } from "./examples.ts";
import { addInterpreters } from "./interpreter.ts";
import { addJob, addRollout } from "./job.ts";
import { addNode } from "./node.ts";
import { addQuery } from "./query.ts";
import { addRun } from "./run.ts";
import { addSharing } from "./sharing.ts";
import { addTest } from "./test.ts";
import { addForward } from "./tunnels.ts";
import { addBundles, addUpgrades } from "./upgrades.ts";
import { addStatus, addWatching } from "./watching.ts";

/** The functions that add the commands, in the order of the help, each with the names that it adds. */
const GROUPS: [add: (program: Command) => void, names: string[]][] = [
  [addServers, ["up", "orchestrator"]],
  [(program) => addDeviceCommands(program, createProgram), ["agent", "doctor"]],
  [addRun, ["run"]],
  [addQuery, ["query"]],
  [addJob, ["job"]],
  [addApply, ["apply", "diff"]],
  [addTest, ["test"]],
  [addRollout, ["rollout"]],
  [addSharing, ["job-set", "queue", "scaling"]],
  [addNode, ["node"]],
  [addForward, ["forward"]],
  [addBundles, ["bundle"]],
  [addUpgrades, ["upgrade"]],
  [addSecrets, ["secret"]],
  [addInterpreters, ["interpreter"]],
  [addWatching, ["events", "metrics", "notification"]],
  [addTokens, ["join-token", "token", "audit"]],
  [addAdministration, ["backup", "restore", "broker-config"]],
  [addStatus, ["fleet", "whoami", "version", "status", "openapi"]],
  [addContexts, ["context"]],
  [addCompletion, ["completion"]],
];

/**
 * Each command's code loads when it runs, so an agent holds nothing of the orchestrator in memory.
 * Building every command takes 10 ms, so if `firstWord` names one, only its group is built.
 */
export function createProgram(firstWord = ""): Command {
  const program = new Command("dunlin")
    .description("Run Wasm and Docker jobs on a fleet of small machines, next to their data.")
    .version(VERSION)
    .showHelpAfterError("Add --help to see how to use it.")
    .enablePositionalOptions()
    .configureOutput({
      outputError: (text) => {
        // The hint after "is invalid." is not redacted, because it has an example URL.
        const hidden = text.replace(/^.*(?= is invalid\.)|^.*/s, withoutPassword);
        printStderr(...hidden.trimEnd().split("\n"));
      },
    })
    .exitOverride()
    .hook("preAction", (_, command) => applySettings(createProgram, command));
  const named = GROUPS.find(([, names]) => names.includes(firstWord));
  for (const [add] of named ? [named] : GROUPS) add(program);
  addExamples(program);
  return program;
}
