import { expect, test } from "vitest";
import { filesIn, gate } from "../support/api.ts";
import { useCluster } from "../support/cluster.ts";
import { scratch } from "../support/environment.ts";
import { HELLO, HELLO_PATH, publishingJob, SHELL, wasmJob } from "../support/guests.ts";
import { dunlin } from "../support/processes.ts";

const door = gate();
const cluster = useCluster(
  { name: "pi", allowedPaths: [`${door.directory}:rw`] },
  { name: "rack", labels: { Pool: "big" }, cpuMin: 0.1, executionsMax: 5 },
);
const start = (words) => dunlin(words.split(" "), { env: { DUNLIN_API: cluster.api.url } });
async function say(words, code = 0) {
  const done = await start(words).done;
  expect(done.code, `${words}: ${done.stderr}`).toBe(code);
  return (done.stdout + done.stderr).replace(/ +/g, " ");
}

test("a job that uses no queue, pool or gang is shown without them", async () => {
  await cluster.api.run(wasmJob(HELLO, [], { Name: "plain" }));
  const texts = await Promise.all(["job list", "job describe plain"].map((words) => say(words)));
  expect(texts.join("")).not.toMatch(/queue|pool|position|member|preempt/i);
});

test("a queue is set up, joined, put in order and opened", async () => {
  await say("queue set team --weight 2 --quota cpu=0 --admit default");
  expect(await say("queue set team --quota memory=1GiB")).toBe(
    "Name team\nWeight 2\nQuota 0 CPU, 1 GiB of memory\nAdmits default\n",
  );
  await cluster.api.submit(
    wasmJob(HELLO, [], { Name: "x", Queue: "team", Pool: "big", JobSet: "both" }),
  );
  await say(`run ${HELLO_PATH} -d --name y --queue team --pool big --preemptible --job-set both`);
  expect(await say("job move y --ahead-of x")).toContain("position 1");
  const [queues, queue, jobs, job, node, completed] = await Promise.all(
    [
      "queue list",
      "queue describe team",
      "job list --queue team",
      "job describe x",
      "node describe rack",
      "__complete -- run --queue t",
    ].map((words) => say(words)),
  );
  expect(queues).toContain("team 2 big 0% 0% 2 0 CPU, 1 GiB of memory default");
  expect(queue).toMatch(/ 1 big \S+ y .*\n 2 big \S+ x /);
  expect(jobs).toMatch(/QUEUE.*\n\S+ y default team .*\n\S+ x default team .*\n$/);
  expect(job).toContain("Queue team\nPool big\nPosition 2");
  expect(node).toMatch(/Limit 5 tasks at once\nSmallest task 0.1 CPU\n.*Pool big\n/s);
  expect(completed).toBe("team\n");

  expect(await say("queue set team --quota cpu=none --admit-all")).toContain(
    "Quota 1 GiB of memory\nAdmits every namespace",
  );
  expect(await say("job-set watch both")).toContain("both has ended: 2 completed.");
  expect(await say("queue set team --quota none")).toContain("Quota none");
});

test("watching a set waits for jobs that join or are replaced, and fails if one of them did", async () => {
  const submit = (Name, commands, more) =>
    cluster.api.submit(
      wasmJob(SHELL, commands, { Name, JobSet: "night", task: door.task, ...more }),
    );
  await submit("early", []);
  await submit("slow", ["await gate/never"]);
  const watch = start("job-set watch night");
  await watch.prints(/early +Completed/);
  await submit("slow", ["await gate/go"]);
  await submit("late", ["exit 3"], { TTLAfterFinished: "1s" });
  await watch.prints(/late +Failed/);
  door.open();
  const { code, stdout } = await watch.done;
  expect(stdout).toMatch(/slow +Completed\nnight has ended: 2 completed, 1 failed.\n$/);
  expect(code).toBe(1);
});

test("a gang is shown by its members, and each one's result is saved under its name", async () => {
  const role = (Name, Count) => ({
    ...publishingJob("local", {}, [`write out/from ${Name}`]).Tasks[0],
    Name,
    Count,
  });
  const Tasks = [role("lead", 1), role("worker", 2)];
  await cluster.api.run({ Name: "gang", Type: "batch", Gang: {}, Tasks });
  const directory = scratch();
  const [described, executions] = await Promise.all(
    ["describe gang", "executions gang", `get gang --output-dir ${directory}`].map((words) =>
      say(`job ${words}`),
    ),
  );
  expect(described).toMatch(/Roles\n.* worker 2 wasm Never .*Members\n.* worker-1 pi Completed 0/s);
  expect(executions).toMatch(/^ID MEMBER NODE.* lead-0 pi Completed/s);
  expect(filesIn(directory)).toMatchObject({
    "lead-0/out/from": "lead\n",
    "worker-1/out/from": "worker\n",
  });
});

test.for([
  ["queue set q --quota cores=2", 2, "like cpu=8"],
  ["job move plain", 2, "--ahead-of, --behind or --priority"],
  ["job-set stop night --state=", 2, "Give a value"],
  ["job-set watch nigth", 66, "is in the set"],
  ["job-set stop nigth", 66, "is in the set"],
])("`%s` exits with %i, and says why", async ([words, code, why]) => {
  expect(await say(words, code)).toContain(why);
});
