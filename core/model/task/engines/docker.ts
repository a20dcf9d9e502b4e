import type { EngineDescriptor } from "./descriptor.ts";

export interface DockerParams {
  Image: string;
  Entrypoint: string[];
  Parameters: string[];
  /** Each is `NAME=value`. */
  EnvironmentVariables: string[];
  WorkingDirectory?: string;
  ShmSize?: string;
  Credentials?: { Username: string; Password: string };
}

export const DOCKER: EngineDescriptor<DockerParams> = {
  sandbox: "container",
  defaults: { CPU: "250m", Memory: "256MiB" },
  setup: "a Docker or a Podman that it may use",
  image: ({ Image }) => Image,
  newerParams: ({ ShmSize }) => (ShmSize === undefined ? [] : ["ShmSize"]),
  replaceVariables(params, replace) {
    params.EnvironmentVariables = params.EnvironmentVariables.map((pair) =>
      pair.replace(/(?<==).*/s, replace),
    );
  },
};
