import { execFileSync } from "node:child_process";
import { expect, onTestFinished, test } from "vitest";
import { available, outputOf, scratch } from "../support/environment.ts";
import { SHELL_PATH } from "../support/guests.ts";
import { dunlin } from "../support/processes.ts";

const ip = (words) => execFileSync("ip", words.split(" "));
const canMakeNamespaces = outputOf("ip", "-V") && outputOf("unshare", "--net", "true") === "";

test.skipIf(!available("network namespaces (root and iproute2)", canMakeNamespaces))(
  "an agent on another host joins with the printed command and gets work, while the API stays on loopback",
  async () => {
    // Two hosts of the test's own, joined by one cable and by nothing else.
    const [hub, device] = ["hub", "device"].map((host) => `dunlin-${host}-${process.pid}`);
    for (const host of [hub, device]) {
      ip(`netns add ${host}`);
      onTestFinished(() => void ip(`netns delete ${host}`));
    }
    ip(`-n ${hub} link add cable type veth peer name cable netns ${device}`);
    for (const [index, host] of [hub, device].entries()) {
      ip(`-n ${host} address add 192.0.2.${index + 1}/24 dev cable`);
      for (const link of ["lo", "cable"]) ip(`-n ${host} link set ${link} up`);
    }
    const on = (host, args) => dunlin(args, { prefix: ["ip", "netns", "exec", host] });

    const server = on(hub, ["up", "--data-dir", scratch(), "--advertise", "192.0.2.1"]);
    await server.prints(/dunlin agent --join TOKEN/);
    const token = (await on(hub, ["join-token"]).done).stdout.trim();
    await on(device, [
      "agent",
      "--join",
      token,
      "--data-dir",
      scratch(),
      "--label",
      "far=yes",
    ]).prints(/is connected/);

    const run = await on(hub, ["run", SHELL_PATH, "-s", "far=yes", "--", "flood 50000"]).done;
    expect(run).toMatchObject({ code: 0, stdout: "x".repeat(50_000) });
    expect((await on(device, ["node", "list", "--api", "192.0.2.1:1234"]).done).stderr).toContain(
      "ECONNREFUSED",
    );
  },
);
