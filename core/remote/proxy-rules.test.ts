import { expect, test } from "vitest";
import { ProxyRules, proxySettingsIn } from "./proxy-rules.ts";

const isProxied = (NO_PROXY, host, port = 443) =>
  new ProxyRules(proxySettingsIn({ HTTPS_PROXY: "proxy:3128", NO_PROXY })).proxyFor({
    host,
    port,
  }) !== undefined;

test.for([
  ["a.com", ["a.com", "A.COM.", "x.a.com"], ["xa.com", "a.com.b.org"]],
  [".a.com, *.b.com", ["a.com", "x.a.com", "x.b.com"], ["c.com"]],
  ["10.0.0.0/8 fd00::/8", ["10.1.2.3", "fd00::1", "::ffff:10.0.0.1"], ["11.0.0.1", "ten.com"]],
  [
    "192.168.1.5,[2001:db8::1],2001:db8::2",
    ["192.168.1.5", "2001:db8::1", "2001:db8::2"],
    ["192.168.1.50"],
  ],
  ["a.com:443,b.com:8443", ["a.com"], ["b.com"]],
  ["*", ["a.com"], []],
  ["<local>,http://a.com/,,", ["localhost", "127.0.0.2", "::1"], ["a.com"]],
])("NO_PROXY=%s exempts %j, and not %j", ([list, direct, proxied]) => {
  expect([...direct, ...proxied].filter((host) => isProxied(list, host))).toEqual(proxied);
});

test("each variable is for its own kind of request, and lower case wins", () => {
  const env = { HTTPS_PROXY: "http://upper", https_proxy: "https://lower:1" };
  expect(proxySettingsIn(env)).toEqual({
    secure: "https://lower:1/",
    plain: undefined,
    bypass: [],
  });
});

test.for(["socks5://me:secret@proxy:1080", "http://me:sec/ret@proxy", "me:secret@"])(
  "%s is refused without its password",
  (text) => {
    expect(() => proxySettingsIn({ HTTPS_PROXY: text })).toThrow(
      /^HTTPS_PROXY is not the address of an HTTP proxy$/,
    );
  },
);
