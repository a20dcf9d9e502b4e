import { expect, test } from "vitest";
import { scratch } from "../support/environment.ts";
import { SHELL_PATH } from "../support/guests.ts";
import { canMakeHosts, twoHosts } from "../support/hosts.ts";
import { dunlin } from "../support/processes.ts";

test.runIf(canMakeHosts())(
  "an agent on another host joins with the printed command and gets work, while the API stays on loopback",
  async () => {
    const [hub, device] = twoHosts();
    const on = (prefix, args) => dunlin(args, { prefix });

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
