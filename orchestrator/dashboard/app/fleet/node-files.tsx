import type { JSX } from "preact";
import { useRef, useState } from "preact/hooks";
import type { FileListing, NodeFile, NodeStateView } from "../../../../core/api/replies/index.ts";
import { formatBytes, MiB } from "../../../../core/base/units.ts";
import { Action } from "../parts/action.tsx";
import { Card, Empty, Table } from "../parts/layout.tsx";
import { Problem } from "../parts/notice.tsx";
import { saveFile } from "../parts/save-file.ts";
import { When } from "../parts/time.tsx";
import { call, send } from "../state/api.ts";
import { type ApiError, toApiError } from "../state/api-error.ts";
import { may } from "../state/session.ts";

/** A page holds a download in memory until it is whole. */
const DOWNLOAD_BYTES_MAX = 512 * MiB;

interface Shown {
  /** The directories that lead here. It is empty for the list of allowed paths. */
  trail: string[];
  listing: FileListing;
}

/** Browses a node's allowed paths. Nothing is loaded until asked for, since the link may be metered. */
export function NodeFiles({ node }: { node: NodeStateView }): JSX.Element {
  const [shown, setShown] = useState<Shown>();
  const [problem, setProblem] = useState<ApiError>();
  const [pending, setPending] = useState(0);
  const latestLoad = useRef(0);
  const route = `nodes/${node.Info.NodeID}/files`;
  const key_id = node.KeyID;

  async function attempt(work: () => Promise<void>): Promise<void> {
    setProblem(undefined);
    setPending((count) => count + 1);
    await work().catch((error: unknown) => setProblem(toApiError(error)));
    setPending((count) => count - 1);
  }

  const load = (trail: string[], earlier?: FileListing): Promise<void> =>
    attempt(async () => {
      const number = ++latestLoad.current;
      const query = { key_id, path: trail.at(-1), next_token: earlier?.NextToken };
      const page = await call<FileListing>(route, { query });
      const Items = [...(earlier?.Items ?? []), ...page.Items];
      if (number === latestLoad.current) setShown({ trail, listing: { ...page, Items } });
    });

  const download = ({ Path: path }: NodeFile): Promise<void> =>
    attempt(async () => {
      const response = await send(`${route}/content`, { query: { key_id, path } });
      saveFile(path.replace(/^.*[\\/]/, ""), await response.blob());
    });

  async function upload(fields: FormData, trail: string[]): Promise<void> {
    const body = fields.get("file") as File;
    const query = { key_id, path: `${trail.at(-1)}/${body.name}` };
    await call(`${route}/content`, { method: "PUT", body, query });
    await load(trail);
  }

  function nameCell(file: NodeFile, trail: string[]): JSX.Element {
    const { Name, Path, Type, Size } = file;
    const name = <bdi>{Type === "directory" ? `${Name}/` : Name}</bdi>;
    if (Size > DOWNLOAD_BYTES_MAX) return <span title="Use dunlin node cp">{name}</span>;
    if (Type !== "file" && Type !== "directory") return name;
    const open = (): Promise<void> => (Type === "file" ? download(file) : load([...trail, Path]));
    return (
      <button type="button" class="file" onClick={open}>
        {name}
      </button>
    );
  }

  const { trail = [], listing } = shown ?? {};
  const isAble = may("admin") && node.ConnectionState.ConnectedSince !== undefined;
  return (
    <Card
      title="Files"
      aside={
        <>
          {listing?.IsWritable && (
            <Action
              label="Upload"
              needs="admin"
              question={`Upload a file to ${trail.at(-1)}?`}
              run={(fields) => upload(fields, trail)}
            >
              <input type="file" name="file" aria-label="File" required />
              <p class="muted">It replaces any file of the same name.</p>
            </Action>
          )}
          {trail.length > 0 && (
            <button type="button" onClick={() => load(trail.slice(0, -1))}>
              Up
            </button>
          )}
          <button
            type="button"
            disabled={!isAble}
            title={isAble ? undefined : "This needs the role admin, and a connected node"}
            aria-busy={pending > 0}
            onClick={() => load(trail)}
          >
            {shown ? "Refresh" : "Browse"}
          </button>
        </>
      }
    >
      <Problem of={problem} />
      {trail.length > 0 && (
        <p class="lead muted">
          <bdi>{trail.at(-1)}</bdi>
        </p>
      )}
      {listing?.Items.length === 0 && (
        <Empty title={trail.length > 0 ? "It is empty" : "The node allows no path"} />
      )}
      {!!listing?.Items.length && (
        <Table
          rows={listing.Items}
          columns={{
            Name: (file) => nameCell(file, trail),
            Size: ({ Type, Size }) => (Type === "file" ? formatBytes(Size) : undefined),
            "-Mode": ({ Mode }) => Mode,
            "-Modified": ({ ModifiedAt }) => ModifiedAt && <When at={ModifiedAt} />,
          }}
        />
      )}
      {listing?.NextToken && (
        <p class="lead">
          <button type="button" onClick={() => load(trail, listing)}>
            Show more
          </button>
        </p>
      )}
    </Card>
  );
}
