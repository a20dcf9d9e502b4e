import type { JSX } from "preact";
import { useRef } from "preact/hooks";
import type {
  NodeExecutionListing,
  NodeReply,
  NodeStateView,
  VitalsReply,
} from "../../../../core/api/replies/index.ts";
import { plural } from "../../../../core/base/messages.ts";
import { formatBytes, MiB } from "../../../../core/base/units.ts";
import { DEFAULT_POOL } from "../../../../core/model/queue.ts";
import { amountOf, formatCompute, kindsOf } from "../../../../core/model/resources.ts";
import { formatTaints } from "../../../../core/model/taints.ts";
import { Badge } from "../parts/badge.tsx";
import { Card, Facts, Heading, Labels } from "../parts/layout.tsx";
import { Notice, Pending, Problem } from "../parts/notice.tsx";
import { Plot, type Point } from "../parts/plot.tsx";
import { roughDuration, When } from "../parts/time.tsx";
import { allPages, call } from "../state/api.ts";
import { useLive } from "../state/use-live.ts";
import { NodeActions } from "./node-actions.tsx";
import { NodeExecutions } from "./node-executions.tsx";
import { NodeFiles } from "./node-files.tsx";

/** A smaller clock skew may be only the heartbeat's travel time. */
const SKEW_SHOWN_MS_MIN = 5000;

async function load(
  path: string,
  keyId: string | undefined,
  signal: AbortSignal,
): Promise<[NodeStateView, VitalsReply, NodeExecutionListing]> {
  const { Node } = await call<NodeReply>(path, { signal, query: { exact: true, key_id: keyId } });
  const sameDevice = { signal, query: { key_id: Node.KeyID } };
  return Promise.all([
    Node,
    call<VitalsReply>(`${path}/vitals`, sameDevice),
    allPages<NodeExecutionListing>(`${path}/executions`, sameDevice),
  ]);
}

export function NodePage({ reference }: { reference: string }): JSX.Element {
  // The name may pass to another device, so the page is tied to the key of the first one shown.
  const keyId = useRef<string>(undefined);
  const { value, problem } = useLive(
    reference,
    async (signal) => {
      const loaded = await load(`nodes/${reference}`, keyId.current, signal);
      keyId.current = loaded[0].KeyID;
      return loaded;
    },
    ({ NodeID }) => NodeID === reference,
  );
  if (problem?.body.Code === "ResourceInUse")
    return (
      <Notice tone="warn" title={problem.message} hint={problem.body.Hint}>
        <button type="button" onClick={() => location.reload()}>
          Show the new device
        </button>
      </Notice>
    );
  if (!value) return <Pending problem={problem} />;
  const [node, { Items: readings }, executions] = value;
  const { Info, Vitals } = node;
  const { ConnectedSince, DisconnectedSince, LastHeartbeat } = node.ConnectionState;
  const { Pool, MinJobRequirements, Wasm } = Info.ComputeNodeInfo;
  const series = (field: "Load" | "TemperatureC"): Point[] =>
    readings.flatMap(({ Time, [field]: reading }): Point[] =>
      reading === undefined ? [] : [[Date.parse(Time), reading]],
    );
  const since = ConnectedSince ?? DisconnectedSince;
  const silent = "No heartbeat has come since the orchestrator started.";

  return (
    <>
      <Heading
        title={Info.NodeID}
        badge={statesOf(node).map((state) => <Badge key={state} state={state} />)}
        below={
          <>
            {ConnectedSince ? "Connected" : "Not connected"}
            {since && (
              <>
                {ConnectedSince ? " " : ", since "}
                <When at={since} />
              </>
            )}
            {LastHeartbeat && (
              <>
                {" "}
                · last heard <When at={LastHeartbeat} />
              </>
            )}
          </>
        }
      >
        <NodeActions {...node} />
      </Heading>
      <Problem of={problem} />
      {node.Membership === "PENDING" && (
        <Notice
          tone="warn"
          title="It gets no work until an admin approves it"
          hint={node.Origin && `It ${node.Origin}.`}
        />
      )}
      {node.Scheduling === "Draining" && node.DrainDeadline && (
        <DrainNotice deadline={node.DrainDeadline} left={Info.ComputeNodeInfo.RunningExecutions} />
      )}
      {node.Incompatible && (
        <Notice tone="bad" title="It can't talk to this orchestrator" hint={node.Incompatible} />
      )}
      {Info.Notices?.map((notice) => (
        <Notice key={notice} tone="warn" title="It does not run as it was set up" hint={notice} />
      ))}
      {ConnectedSince &&
        Vitals?.Concerns.map((concern) => (
          <Notice key={concern} tone="bad" title={`It ${concern}`} />
        ))}
      {Info.ComputeNodeInfo.Caveats.map((caveat) => (
        <Notice key={caveat} tone="warn" title="This node has a limitation" hint={caveat} />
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
          <NodeExecutions {...executions} />
          <NodeFiles key={node.KeyID} node={node} />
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
                GPUs:
                  Info.ComputeNodeInfo.MaxCapacity.GPUs?.map(({ Name, Memory }) =>
                    Memory > 0 ? `${Name} (${formatBytes(Memory * MiB)})` : Name,
                  ).join(", ") ?? Info.Devices.GPUs.join(", "),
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
                "Wasm runtime": Wasm && `${Wasm.Runtime} ${Wasm.Version}`,
                "Wasm features": Wasm?.Features.join(", "),
                Network: Info.ComputeNodeInfo.AllowedNetwork,
                Paths: Info.ComputeNodeInfo.AllowedPaths.join(", "),
                Taints: formatTaints(node),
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

function DrainNotice({ deadline, left }: { deadline: string; left: number }): JSX.Element {
  const leftMs = Date.parse(deadline) - Date.now();
  const at = new Date(deadline).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  return (
    <Notice
      tone="held"
      title={`It is being drained, and has ${plural(left, "execution")} left`}
      hint={
        leftMs > 0
          ? `What is left is stopped at the deadline, ${at}, in ${roughDuration(leftMs)}.`
          : `The deadline was ${at}. Uploads may finish, and some work waits for an offline node to return.`
      }
    />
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
    : `${roughDuration(Math.abs(ms))} ${ms > 0 ? "ahead" : "behind"}`;
}

function Reserved({ node }: { node: NodeStateView }): JSX.Element {
  const { MaxCapacity, AvailableCapacity } = node.Info.ComputeNodeInfo;
  const kinds = kindsOf(MaxCapacity).filter((kind) => amountOf(MaxCapacity, kind) > 0);
  return (
    <Card title="Reserved">
      <div class="meters">
        {kinds.map((kind) => {
          const format =
            kind === "Memory" || kind === "Disk"
              ? formatBytes
              : (amount: number): number => Number(amount.toFixed(3));
          const total = amountOf(MaxCapacity, kind);
          const used = total - amountOf(AvailableCapacity, kind);
          return (
            <label key={kind}>
              <span class="row between">
                {kind}
                <span class="muted">
                  {format(used)} of {format(total)}
                </span>
              </span>
              <progress value={used} max={total} />
            </label>
          );
        })}
      </div>
    </Card>
  );
}

/** Shows how a node's last connection ended and, while the node is offline, its last vitals. */
function LastDisconnection({ node }: { node: NodeStateView }): JSX.Element | null {
  const { LastDisconnection: ending, Connection, Vitals } = node;
  const isOffline = Connection === "DISCONNECTED";
  if (!ending || (isOffline && ending.BackAt)) return null;
  const last = isOffline ? Vitals : undefined;
  return (
    <Card title={isOffline ? "How it left" : "Last disconnection"}>
      <p class="lead">{ending.Message}.</p>
      <Facts
        of={{
          Left: ending.At && <When at={ending.At} />,
          Back: ending.BackAt && <When at={ending.BackAt} />,
          "Last load": last?.Load.toFixed(2),
          "Last temperature": last?.TemperatureC !== undefined && `${last.TemperatureC} °C`,
          "Last battery": last?.BatteryPercent !== undefined && `${last.BatteryPercent}%`,
          "Last health": last && (last.Concerns.join(", ") || "good"),
        }}
      />
    </Card>
  );
}
