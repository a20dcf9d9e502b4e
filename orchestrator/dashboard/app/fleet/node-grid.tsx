import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { NodeGlance } from "../../../../core/api/replies/index.ts";
import { plural } from "../../../../core/base/messages.ts";
import { Badge, toneOf } from "../parts/badge.tsx";
import type { Children } from "../parts/layout.tsx";
import { nodePath } from "../state/location.ts";

const CARDS_MAX = 60;
const LARGE_CELLS_MAX = 1500;

/** Shows a small fleet as cards, and a large one as a cell for each node. */
export function NodeGrid({ nodes }: { nodes: NodeGlance[] }): JSX.Element {
  return nodes.length > CARDS_MAX ? (
    <Cells nodes={nodes} />
  ) : (
    <div class="node-cards">
      {nodes.map((node) => (
        <a key={node.NodeID} class={`node-card ${toneOf(node.State)}`} href={nodePath(node.NodeID)}>
          <span class="row between">
            <strong>{node.NodeID}</strong>
            <Badge state={node.State} />
          </span>
          <span class="muted">{summaryOf(node)}</span>
        </a>
      ))}
    </div>
  );
}

function summaryOf({ State, Concern, Executions, Load, TemperatureC }: NodeGlance): string {
  if (State === "Pending") return "Waits for approval";
  if (State === "Rejected") return "Gets no work";
  const work = Executions > 0 ? plural(Executions, "task") : "No tasks";
  const vitals = [
    Load !== undefined && `load ${Load.toFixed(2)}`,
    TemperatureC !== undefined && `${Math.round(TemperatureC)} °C`,
  ];
  return Concern ? `It ${Concern}` : [work, ...vitals].filter(Boolean).join(" · ");
}

/** The line above the cells is a separate component, so that hovering does not redraw the cells. */
function Cells({ nodes }: { nodes: NodeGlance[] }): JSX.Element {
  const cells = nodes.map(({ NodeID, State }, index) => (
    // biome-ignore lint/a11y/useAnchorContent: it has a label, and text in each would double the elements
    <a
      key={NodeID}
      class={`cell ${State}`}
      href={nodePath(NodeID)}
      aria-label={`${NodeID}, ${State}`}
      tabIndex={index === 0 ? 0 : -1}
    />
  ));
  return (
    <CellReadout nodes={nodes}>
      <div class={nodes.length > LARGE_CELLS_MAX ? "cells small" : "cells"}>{cells}</div>
    </CellReadout>
  );
}

function CellReadout({ nodes, children }: Children & { nodes: NodeGlance[] }): JSX.Element {
  const [path, setPath] = useState<string | null>(null);
  const point = ({ target }: Event): void =>
    setPath((before) => (target as Element).getAttribute("href") ?? before);
  const node = nodes.find(({ NodeID }) => nodePath(NodeID) === path);
  return (
    <section
      class="card"
      aria-label="Nodes"
      onPointerOver={point}
      onFocusIn={point}
      onKeyDown={moveFocus}
    >
      <p class="readout row">
        {node ? (
          <>
            <strong>{node.NodeID}</strong>
            <Badge state={node.State} />
            <span class="muted">{summaryOf(node)}</span>
          </>
        ) : (
          <span class="muted">Point at a node, or move with the arrow keys.</span>
        )}
      </p>
      {children}
    </section>
  );
}

function moveFocus(event: KeyboardEvent): void {
  const cell = event.target as HTMLElement;
  const grid = cell.parentElement as HTMLElement;
  const cells = [...grid.children] as HTMLElement[];
  const at = cells.indexOf(cell);
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const targets: Record<string, number> = {
    ArrowLeft: at - 1,
    ArrowRight: at + 1,
    ArrowUp: at - columns,
    ArrowDown: at + columns,
    Home: 0,
    End: cells.length - 1,
  };
  const next = cells[targets[event.key] ?? -1];
  if (!next) return;
  event.preventDefault();
  next.focus();
}
