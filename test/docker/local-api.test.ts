import { describe, expect, test } from "vitest";
import { dockerJob, hasDocker, useDocker } from "../support/docker.ts";
import { scratch } from "../support/environment.ts";
import { dunlin, launch, serve } from "../support/processes.ts";

const API = "http://127.0.0.1:1234/api/v1/orchestrator";
const NET_RAW = 1n << 13n;

describe.skipIf(!hasDocker())("a container on the network of the orchestrator's machine", () => {
  const docker = useDocker();
  const options = () => ({
    prefix: docker.onHost,
    env: { DOCKER_HOST: `unix://${docker.socket}` },
  });

  /** The machine's user, who sends no token. */
  async function curl(path, body) {
    const data = body ? ["--data-binary", JSON.stringify(body)] : [];
    return JSON.parse(
      (await launch([...docker.onHost, "curl", "-s", ...data, `${API}/${path}`]).done).stdout,
    );
  }

  async function expectNoRights() {
    const { Token } = await curl("tokens", { Name: "job", Role: "read" });
    const script = `
      wget -qO- ${API}/caller 2>&1; echo
      wget -qO- --header 'Authorization: Bearer ${Token}' ${API}/caller; echo
      wget -qO- ${API.replace("127.0.0.1", "host.docker.internal")}/caller 2>&1; echo
      grep CapEff /proc/self/status`;
    const job = dockerJob(script, { task: { Network: { Type: "Full" } } });
    const { Executions } = await curl("jobs?wait=100s", job);
    const [without, withToken, byName, capabilities] =
      Executions.Items.at(-1).RunOutput.Stdout.split(/\n+/);
    expect(without).toContain("401");
    expect(byName).toMatch(/ 40[13] /);
    expect(JSON.parse(withToken)).toMatchObject({ Role: "read" });
    expect(BigInt(`0x${capabilities.split("\t")[1]}`) & NET_RAW).toBe(0n);
    expect(await curl("caller")).toMatchObject({ Role: "admin" });
  }

  test("needs a token under `up`, where the user needs none", async () => {
    await serve(["up", "--data-dir", scratch(), "--allow-network"], options());
    await expectNoRights();
  });

  test("needs a token if its agent is another process", async () => {
    await serve(["orchestrator", "--data-dir", scratch(), "--api-host", "::"], options());
    const { Token } = await curl("join-tokens", {});
    const flags = [
      "--join",
      Token,
      "--data-dir",
      scratch(),
      "--allow-network",
      "--address",
      "192.0.2.7",
    ];
    await dunlin(["agent", ...flags], options()).prints(/is connected/);
    await expectNoRights();

    const script = `wget -qO- --header 'Host: localhost:1234' ${API.replace("127.0.0.1", "host.docker.internal")}/caller 2>&1; true`;
    const job = dockerJob(script, { task: { Network: { Type: "Bridge" } } });
    const { Executions } = await curl("jobs?wait=100s", job);
    expect(Executions.Items.at(-1).RunOutput.Stdout).toContain(" 401 ");
  });
});
