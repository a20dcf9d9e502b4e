import { afterEach, describe, expect, test } from "vitest";
import { gate, stdoutOf } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { dockerJob, hasDocker, useDocker } from "../support/docker.ts";
import { scratch } from "../support/environment.ts";
import { ANY_PORTS, serve } from "../support/processes.ts";

const until = (name) => `until [ -e /gate/${name} ]; do sleep 0.05; done`;
const LEAVES_WHEN_LET = `touch /gate/told; ${until("go")}; exit 0`;

/** Its first run lasts for ever, and its second ends at once. */
function victim(door, onTerm, GracePeriod) {
  const script = `
    [ -e /gate/ready ] && { echo again; exit; }
    trap '${onTerm}' TERM; touch /gate/ready; ${until("never")}`;
  const task = { ...door.task, Resources: { CPU: 1 } };
  return dockerJob(script, { task, Preemptible: true, GracePeriod });
}

describe.skipIf(!hasDocker())("Containers on a shared fleet", () => {
  const docker = useDocker();
  afterEach(() => expect.poll(docker.containers).toEqual([]));

  async function startVictim(onTerm, GracePeriod) {
    const door = gate();
    const { api } = await clusterOf({
      pi: { dockerSockets: [docker.socket], allowedPaths: [`${door.directory}:rw`], cpu: 1 },
    });
    const id = await api.submit(victim(door, onTerm, GracePeriod));
    await expect.poll(door.files).toHaveProperty("ready");
    return { api, id, door, container: docker.containers()[0] };
  }

  /** The signals that Docker sent it, and its exit code. It may leave out the last second. */
  const fateOf = (container) =>
    docker
      .cli(
        ...["events", "--since", "1", "--until", "0s", "--filter", `container=${container}`],
        ...["--format", "{{json .Actor.Attributes}}"],
      )
      .split("\n")
      .map((line) => JSON.parse(line))
      .flatMap(({ signal, exitCode }) =>
        signal ? `signal ${signal}` : exitCode ? `exit ${exitCode}` : [],
      );

  test("a preempted container gets SIGTERM as its grace begins, and its exit code 0 completes nothing", async () => {
    const { api, id, door, container } = await startVictim(LEAVES_WHEN_LET, "1h");
    const task = { Resources: { CPU: 1 } };
    const urgent = await api.submit(dockerJob("echo urgent", { task, Priority: 10 }));
    await expect.poll(door.files).toHaveProperty("told");
    expect(docker.containers()).toEqual([container]);

    door.open();
    expect(stdoutOf(await api.wait(urgent))).toBe("urgent\n");
    const reply = await api.wait(id);
    expect([reply.Job.State.StateType, stdoutOf(reply)]).toEqual(["Completed", "again\n"]);
    await expect.poll(() => fateOf(container)).toEqual(["signal 15", "exit 0"]);
  });

  test("one that goes on is killed as its grace ends, and runs again with no retry to spend", async () => {
    const { api, id, door, container } = await startVictim("touch /gate/told", "3s");
    await api.ok("POST", `jobs/${id}/preempt`, {});
    const reply = await api.wait(id);
    expect([reply.Job.State.StateType, stdoutOf(reply)]).toEqual(["Completed", "again\n"]);
    expect(door.files()).toHaveProperty("told");
    await expect.poll(() => fateOf(container)).toEqual(["signal 15", "signal 9", "exit 137"]);
  });

  test("one that exits with 0 while its agent is dead has not completed either", async () => {
    const door = gate();
    const flags = ["--data-dir", scratch(), ...ANY_PORTS, "--allow-path", `${door.directory}:rw`];
    const start = () => serve(["up", ...flags, "--docker-host", docker.socket]);
    const first = await start();
    const id = await first.api.submit(victim(door, LEAVES_WHEN_LET, "1h"));
    await expect.poll(door.files).toHaveProperty("ready");
    await first.api.ok("POST", `jobs/${id}/preempt`, {});
    await expect.poll(door.files).toHaveProperty("told");
    await first.kill();
    door.open();
    await expect.poll(() => docker.cli("ps", "--quiet")).toBe("");

    const { api } = await start();
    expect(stdoutOf(await api.wait(id))).toBe("again\n");
    await expect.poll(docker.containers).toEqual([]);
  });

  test("a gang's member gets only its own role's secrets, and so does its node", async () => {
    const agent = { dockerSockets: [docker.socket], cpu: 1 };
    const { api } = await clusterOf({ east: agent, west: agent });
    const roles = ["lead", "worker"];
    for (const role of roles) await api.ok("PUT", `secrets/${role}`, `hush-${role}`);
    // In capitals, or the log would mask it.
    const [task] = dockerJob("echo $DUNLIN_NODE_ID $(env | grep hush- | tr a-z A-Z)").Tasks;
    const Tasks = roles.map((Name) => ({
      ...task,
      Name,
      Env: { [Name]: `secret:${Name}` },
      Resources: { CPU: 1 },
    }));
    const { Job } = await api.run({ Name: "pair", Type: "batch", Gang: {}, Tasks });
    expect(Job.State.StateType).toBe("Completed");
    const seen = (await api.executions(Job.ID))
      .toSorted((a, b) => a.PartitionIndex - b.PartitionIndex)
      .map(({ RunOutput }) => RunOutput.Stdout.trim().split(" "));
    expect(seen.map(([, ...values]) => values)).toEqual([
      ["LEAD=HUSH-LEAD"],
      ["WORKER=HUSH-WORKER"],
    ]);
    const [[leadNode]] = seen;
    expect(await api.changeNode(leadNode, "revoke")).toMatchObject({
      SecretsToRotate: ["default/lead"],
    });
  });
});
