import { readdirSync, readFileSync } from "node:fs";

/** How Linux schedules a process. `ticks` is the processor time that it has used, in 10 ms. */
export function schedulingOf(pid) {
  const fieldsOf = (path) => readFileSync(`${path}/stat`, "utf8").split(") ").at(-1).split(" ");
  const fields = fieldsOf(`/proc/${pid}`);
  return {
    isPaused: fields[0] === "T",
    ticks: Number(fields[11]) + Number(fields[12]),
    nice: Number(fields[16]),
    threadNices: () =>
      readdirSync(`/proc/${pid}/task`).map((id) => Number(fieldsOf(`/proc/${pid}/task/${id}`)[16])),
  };
}
