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

/** Each command's code loads when it runs, so an agent holds nothing of the orchestrator in memory. */
export function createProgram(): Command {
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
    .hook("preAction", (root, command) => applySettings(root, command));
  addServers(program);
  addDeviceCommands(program);
  addRun(program);
  addQuery(program);
  addJob(program);
  addApply(program);
  addTest(program);
  addRollout(program);
  addSharing(program);
  addNode(program);
  addForward(program);
  addBundles(program);
  addUpgrades(program);
  addSecrets(program);
  addInterpreters(program);
  addWatching(program);
  addTokens(program);
  addAdministration(program);
  addStatus(program);
  addContexts(program);
  addCompletion(program);
  addExamples(program);
  return program;
}
