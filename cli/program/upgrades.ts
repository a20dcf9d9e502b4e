import { type Command, Option } from "commander";
import { checked, expandHome, parseTag, wholeNumberUpTo } from "../settings/flag-values.ts";
import { apiCommand, command, selectorOption } from "../settings/options.ts";

const bundleActions = () => import("../commands/bundle.ts");
const upgradeActions = () => import("../commands/upgrade.ts");

/** The commands that start an upgrade. */
export function addNodeUpgrades(node: Command): void {
  apiCommand(node, "upgrade [nodes...]", "Upgrade agents to a bundle: a canary first, then waves", [
    new Option("--to <version>", "the bundle's version (default: the one added last)"),
    ...paceOptions(),
  ]).action(async (names, flags) => (await upgradeActions()).upgradeNodes(names, flags));
  apiCommand(
    node,
    "configure <nodes-and-settings...>",
    "Change agents' settings in waves, with NAME=VALUE; NAME- restores the device's own value",
    paceOptions(),
  ).action(async (words, flags) => (await upgradeActions()).configureNodes(words, flags));
}

function paceOptions(): Option[] {
  return [
    selectorOption(),
    new Option("-a, --all", "every approved node"),
    new Option("--canary <n>", "how many of each platform go first (default: 1)").argParser(
      wholeNumberUpTo(10_000),
    ),
    new Option(
      "--max-parallel <n>",
      "the size of a wave, as a number or a percentage (default: 10%)",
    ),
    new Option("--healthy-after <duration>", "how long a changed agent must run (default: 30s)"),
    new Option(
      "--deadline <duration>",
      "how much longer it has to reconnect, before it goes back (default: 5m)",
    ),
    new Option("-d, --detach", "print the upgrade's ID, and don't wait"),
  ];
}

export function addBundles(program: Command): void {
  const bundle = command(program, "bundle", "Manage self-contained builds of the agent");
  apiCommand(
    bundle,
    "add [runtimes...]",
    "Pack this Dunlin with each Node, given as a file or a URL (default: the one that runs this)",
    [
      new Option("--tag <word>", "distinguish it from other bundles of this version").argParser(
        checked(parseTag),
      ),
      new Option("--sign-key <file>", "sign it with this key, beside the fleet's").argParser(
        expandHome,
      ),
      new Option("--components", "let it run WASI 0.2 components and Python scripts too"),
    ],
  ).action(async (sources, flags) => (await bundleActions()).addBundles(sources, flags));
  apiCommand(bundle, "list", "List bundles").action(async (flags) =>
    (await bundleActions()).listBundles(flags),
  );
  apiCommand(bundle, "remove <version>", "Remove a version's bundles").action(
    async (version, flags) => (await bundleActions()).removeBundles(version, flags),
  );
  command(bundle, "key <file>", "Make a signing key of your own, and print its ID").action(
    async (path) => (await bundleActions()).makeSigningKey(path),
  );
}

export function addUpgrades(program: Command): void {
  const upgrade = command(program, "upgrade", "Follow and control upgrades of agents");
  apiCommand(upgrade, "list", "List upgrades").action(async (flags) =>
    (await upgradeActions()).listUpgrades(flags),
  );
  apiCommand(upgrade, "status <id>", "Show an upgrade's progress", [
    new Option(
      "-w, --watch",
      "keep watching while it progresses, and exit with 1 if it is paused, failed or aborted",
    ),
  ]).action(async (id, flags) => (await upgradeActions()).showUpgrade(id, flags));
  for (const [action, description] of [
    ["pause", "Let no further node begin its trial"],
    ["resume", "Continue, and ignore the failures so far"],
    ["abort", "Leave out the nodes that have not begun"],
  ] as const)
    apiCommand(upgrade, `${action} <id>`, description).action(async (id, flags) =>
      (await upgradeActions()).controlUpgrade(action, id, flags),
    );
}
