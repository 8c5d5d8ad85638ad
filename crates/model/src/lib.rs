//! What the data planes serve, what they report back, and route matching.
