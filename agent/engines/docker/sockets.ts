import { join } from "node:path";

/** The default sockets of Docker and Podman. A remote `DOCKER_HOST` gives none. */
export function defaultDockerSockets(env: NodeJS.ProcessEnv): string[] {
  const { DOCKER_HOST, XDG_RUNTIME_DIR } = env;
  if (DOCKER_HOST) return /^unix:\/\/(.*)/.exec(DOCKER_HOST)?.slice(1) ?? [];
  const directories = XDG_RUNTIME_DIR ? ["/var/run", XDG_RUNTIME_DIR] : ["/var/run"];
  return ["docker.sock", "podman/podman.sock"].flatMap((name) =>
    directories.map((each) => join(each, name)),
  );
}
