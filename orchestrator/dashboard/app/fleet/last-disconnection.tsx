import type { JSX } from "preact";
import type { NodeStateView } from "../../../../core/api/replies/index.ts";
import { Card, Facts } from "../parts/layout.tsx";
import { When } from "../parts/time.tsx";

/** Shows how a node's last connection ended and, while the node is offline, its last vitals. */
export function LastDisconnection({ node }: { node: NodeStateView }): JSX.Element | null {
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
