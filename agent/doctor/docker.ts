import { DockerApi } from "../engines/docker/api.ts";
import { type Daemon, describeDaemon } from "../engines/docker/daemon.ts";
import { defaultDockerSockets } from "../engines/docker/sockets.ts";
import { type Finding, ok, problem, skipped, warning } from "./finding.ts";
import { codeOrMessageOf } from "./reach.ts";

const WASM_ONLY_HINT = "For Wasm alone, pass --docker-host none.";

/** `sockets` come from `--docker-host`. A missing socket is a problem only if it was configured. */
export async function checkDocker(
  sockets: string[] | undefined,
  env: NodeJS.ProcessEnv,
  timeoutMs: number,
): Promise<{ finding: Finding; daemon?: Daemon }> {
  if (sockets?.length === 0) return { finding: skipped("It is turned off") };
  const candidates = sockets ?? defaultDockerSockets(env);
  if (candidates.length === 0) {
    const fix = "Unset it, or name a socket on this machine with --docker-host.";
    return { finding: problem("DOCKER_HOST is not a unix:// socket", fix) };
  }
  const api = new DockerApi(candidates);
  const { socketPath } = api;
  if (socketPath === undefined) {
    const message = `There is no socket at ${candidates.join(" or ")}, so the node runs no containers`;
    const fix = `Install and start Docker or Podman. ${WASM_ONLY_HINT}`;
    return { finding: (sockets || env.DOCKER_HOST ? problem : warning)(message, fix) };
  }
  const signal = AbortSignal.timeout(timeoutMs);
  try {
    const daemon = await describeDaemon(api, signal);
    const name = daemon.isPodman ? "Podman" : "Docker";
    return { finding: ok(`${name} for ${daemon.architecture} answers at ${socketPath}`), daemon };
  } catch (error) {
    const cause = signal.aborted
      ? "it does not answer"
      : codeOrMessageOf((error as Error).cause ?? error);
    if (cause === "EACCES") {
      const fix = "Add the agent's user to the group docker, and log in again.";
      return { finding: problem(`This user may not use ${socketPath}`, fix) };
    }
    const fix = `Restart it, as with \`systemctl restart docker\`, and see its log. ${WASM_ONLY_HINT}`;
    return { finding: problem(`${socketPath} can't be used: ${cause}`, fix) };
  }
}
