import type { JSX } from "preact";
import { DEFAULT_POOL } from "../../../../core/model/queue.ts";
import { formatBytes, formatCompute } from "../../../../core/model/resources.ts";
import { formatTaints } from "../../../../core/model/taints.ts";
import { plural } from "../../../../core/model/wording.ts";
import type {
  Listing,
  NodeExecution,
  NodeReply,
  NodeStateView,
  VitalsReply,
} from "../../../api/replies/index.ts";
import { Badge } from "../parts/badge.tsx";
import { jobTitle } from "../parts/job-title.ts";
import { Card, Empty, Facts, Heading, Labels, remark, Table } from "../parts/layout.tsx";
import { Notice, Pending, Problem } from "../parts/notice.tsx";
import { NS_PER_MS, roughly, When } from "../parts/time.tsx";
import { call } from "../state/api.ts";
import { jobPath } from "../state/location.ts";
import { useLive } from "../state/use-live.ts";
import { LastDisconnection } from "./last-disconnection.tsx";
import { NodeActions } from "./node-actions.tsx";
import { Plot, type Point } from "./plot.tsx";

/** Less than this may be only the time that a heartbeat took to arrive. */
const SKEW_SHOWN_MS_MIN = 5000;

async function load(
  reference: string,
  signal: AbortSignal,
): Promise<[NodeStateView, VitalsReply, Listing<NodeExecution>]> {
  const { Node } = await call<NodeReply>(`nodes/${reference}`, { signal });
  const path = `nodes/${encodeURIComponent(Node.Info.NodeID)}`;
  return Promise.all([
    Node,
    call<VitalsReply>(`${path}/vitals`, { signal }),
    call<Listing<NodeExecution>>(`${path}/executions`, { signal }),
  ]);
}

export function NodePage({ reference }: { reference: string }): JSX.Element {
  const { value, problem } = useLive(
    reference,
    (signal) => load(reference, signal),
    ({ NodeID }, known) => NodeID === (known?.[0].Info.NodeID ?? reference),
  );
  if (!value) return <Pending problem={problem} />;
  const [node, { Items: readings }, executions] = value;
  const {
    Info,
    Vitals,
    Taints,
    ConnectionState: { ConnectedSince, DisconnectedSince, LastHeartbeat },
  } = node;
  const { Pool, MinJobRequirements } = Info.ComputeNodeInfo;
  const series = (field: "Load" | "TemperatureC"): Point[] =>
    readings.flatMap(({ Time, [field]: reading }): Point[] =>
      reading === undefined ? [] : [[Date.parse(Time), reading]],
    );
  const silent = "No heartbeat has come since the orchestrator started.";

  return (
    <>
      <Heading
        title={Info.NodeID}
        badge={statesOf(node).map((state) => <Badge key={state} state={state} />)}
        below={
          <>
            {ConnectedSince ? "Connected " : "Not connected, since "}
            <When at={ConnectedSince ?? DisconnectedSince ?? 0} />
            {LastHeartbeat && (
              <>
                {" "}
                · last heard <When at={LastHeartbeat} />
              </>
            )}
          </>
        }
      >
        <NodeActions node={node} />
      </Heading>
      <Problem of={problem} />
      {node.Membership === "PENDING" && (
        <Notice
          tone="warn"
          title="It gets no work until an admin approves it"
          hint={node.Origin && `It ${node.Origin}.`}
        />
      )}
      {node.Incompatible && (
        <Notice tone="bad" title="It can't talk to this orchestrator" hint={node.Incompatible} />
      )}
      {Info.Notices?.map((notice) => (
        <Notice key={notice} tone="warn" title="It does not run as it was set up" hint={notice} />
      ))}
      {Vitals?.Concerns.map((concern) => (
        <Notice key={concern} tone="bad" title={`It ${concern}`} />
      ))}
      {Info.ComputeNodeInfo.Caveats.map((caveat) => (
        <Notice key={caveat} tone="warn" title="It can't enforce every limit" hint={caveat} />
      ))}
      <div class="columns">
        <div class="stack">
          <div class="pair">
            <Plot
              title="Load"
              points={series("Load")}
              top={Info.Hardware.Cores}
              format={(load) => load.toFixed(2)}
              empty={silent}
            />
            <Plot
              title="Temperature"
              points={series("TemperatureC")}
              top={100}
              format={(degrees) => `${degrees.toFixed(1)} °C`}
              empty={readings.length > 0 ? "It has no sensor that can be read." : silent}
            />
          </div>
          <Executions rows={executions.Items} />
          <Card title="Labels">
            <Labels of={Info.Labels} list="/" />
          </Card>
        </div>
        <div class="stack">
          <LastDisconnection node={node} />
          <Reserved node={node} />
          <Card title="Hardware">
            <Facts
              of={{
                Board: Info.Devices.Board,
                Serial: Info.Devices.Serial,
                Processor: [Info.Hardware.CPU, plural(Info.Hardware.Cores, "core")]
                  .filter(Boolean)
                  .join(", "),
                Memory: formatBytes(Info.Hardware.Memory),
                Disk: formatBytes(Info.Hardware.Disk),
                System: Info.Hardware.OS,
                GPUs: Info.Devices.GPUs.join(", "),
                Cameras: Info.Devices.Cameras.join(", "),
                "Serial ports": Info.Devices.SerialPorts.join(", "),
                Battery: Vitals?.BatteryPercent !== undefined && `${Vitals.BatteryPercent}%`,
                Clock: skewOf(Vitals?.ClockSkewMs ?? 0),
              }}
            />
          </Card>
          <Card title="Agent">
            <Facts
              of={{
                Version: Info.BacalhauVersion.GitVersion,
                Engines: Info.ComputeNodeInfo.ExecutionEngines.join(", "),
                Network: Info.ComputeNodeInfo.AllowedNetwork,
                Paths: Info.ComputeNodeInfo.AllowedPaths.join(", "),
                Taints: formatTaints(Taints),
                Pool: Pool !== DEFAULT_POOL && <a href="/queues">{Pool}</a>,
                "Smallest task": MinJobRequirements && formatCompute(MinJobRequirements),
                "This month":
                  Vitals?.TrafficBytes !== undefined &&
                  formatBytes(Vitals.TrafficBytes) +
                    (Vitals.BudgetBytes ? ` of ${formatBytes(Vitals.BudgetBytes)}` : ""),
              }}
            />
          </Card>
        </div>
      </div>
    </>
  );
}

function statesOf({ Membership, ConnectionState, Scheduling, Vitals }: NodeStateView): string[] {
  if (Membership !== "APPROVED") return [Membership === "PENDING" ? "Pending" : "Rejected"];
  const health = Vitals?.Concerns.length ? "Unhealthy" : "Healthy";
  return [
    ConnectionState.Status === "CONNECTED" ? health : "Offline",
    ...(Scheduling === "Open" ? [] : [Scheduling]),
  ];
}

function skewOf(ms: number): string | undefined {
  return Math.abs(ms) < SKEW_SHOWN_MS_MIN
    ? undefined
    : `${roughly(Math.abs(ms))} ${ms > 0 ? "ahead" : "behind"}`;
}

function Reserved({ node }: { node: NodeStateView }): JSX.Element {
  const { MaxCapacity, AvailableCapacity } = node.Info.ComputeNodeInfo;
  const kinds = (["CPU", "Memory", "Disk", "GPU"] as const).filter((kind) => MaxCapacity[kind] > 0);
  return (
    <Card title="Reserved">
      <div class="meters">
        {kinds.map((kind) => {
          const format =
            kind === "Memory" || kind === "Disk"
              ? formatBytes
              : (amount: number): number => Number(amount.toFixed(3));
          const used = MaxCapacity[kind] - AvailableCapacity[kind];
          return (
            <label key={kind}>
              <span class="row between">
                {kind}
                <span class="muted">
                  {format(used)} of {format(MaxCapacity[kind])}
                </span>
              </span>
              <progress value={used} max={MaxCapacity[kind]} />
            </label>
          );
        })}
      </div>
    </Card>
  );
}

function Executions({ rows }: { rows: NodeExecution[] }): JSX.Element {
  return (
    <Card title="Executions">
      {rows.length === 0 ? (
        <Empty title="Nothing has run here lately">
          <p>
            <a href="/submit">Submit a job</a>
          </p>
        </Empty>
      ) : (
        <Table
          rows={rows}
          columns={{
            Job: ({ JobID, JobName, JobVersion }) => (
              <a href={`${jobPath(JobID)}?version=${JobVersion}`}>{jobTitle(JobID, JobName)}</a>
            ),
            State: ({ ComputeState }) => <Badge state={ComputeState.Name} />,
            "-Version": ({ JobVersion }) => JobVersion,
            "+Message": ({ ComputeState: { Name, Message } }) =>
              remark(Message.startsWith(`${Name} on `) ? undefined : Message),
            Changed: ({ ModifyTime }) => <When at={ModifyTime / NS_PER_MS} />,
          }}
        />
      )}
    </Card>
  );
}
