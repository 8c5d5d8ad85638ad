// An OpenID provider at 127.0.0.1:9000, with its own pages for logging in. It takes any user and password.
import { createRequire } from "node:module";

const { default: Provider } = await import(createRequire(`${process.argv[2]}/`).resolve("oidc-provider"));

const client = (id, redirect) => ({
  client_id: id,
  client_secret: "client-secret",
  grant_types: ["authorization_code", "refresh_token", "client_credentials"],
  redirect_uris: [redirect],
});

const provider = new Provider("http://127.0.0.1:9000", {
  clients: [client("shop", "http://shop.test:8000/oauth2/callback"), client("blog", "http://blog.test:8000/oauth2/callback")],
  claims: { openid: ["sub"], email: ["email", "email_verified"], profile: ["groups"] },
  conformIdTokenClaims: false,
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({
      sub,
      email: `${sub}@id.test`,
      email_verified: true,
      // So many that a session takes several cookies.
      groups: sub === "ada" ? ["staff", ...Array.from({ length: 200 }, (_, at) => `a-long-group-name-${at}`)] : [],
    }),
  }),
  pkce: { required: () => true },
  issueRefreshToken: () => true,
  // A second use of a refresh token then ends the whole grant.
  rotateRefreshToken: true,
  ttl: { AccessToken: (_context, _token, { clientId }) => (clientId === "shop" ? 4 : 600) },
  features: {
    clientCredentials: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_, audience) => ({ scope: "", audience, accessTokenFormat: "jwt" }),
    },
  },
});
provider.on("grant.success", (context) => console.log(`granted ${context.oidc.params.grant_type}`));
provider.on("grant.error", (_, error) => console.log(`refused a grant: ${error.error_detail}`));
provider.listen(9000, "127.0.0.1", () => console.log("listening"));
