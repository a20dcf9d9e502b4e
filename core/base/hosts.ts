/** An IPv6 address has brackets in a URL and in a Host header, and none for a socket. */
export function bareHost(host: string): string {
  return host.replace(/^\[(.*)\]$/, "$1");
}

export function isLoopback(host: string): boolean {
  return /^(localhost|::1|(::ffff:)?127(\.\d{1,3}){3})$/i.test(bareHost(host));
}
