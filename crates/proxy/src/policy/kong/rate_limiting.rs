//! `rate-limiting`: so many requests in each second, minute, hour, day, month or year of the calendar.

use http::HeaderName;
use http::header::RETRY_AFTER;
use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan, civil};
use tombolo_model::kong::Plugin;
use tombolo_model::kong::builtin::{Counting, LimitBy, RateLimiting};

use super::{Client, refusal};
use crate::message::{Reason, Reply};
use crate::policy::Visit;
use crate::policy::limits::{self, Key, LIMIT, REMAINING, RESET, Window};
use crate::upstream::unix_seconds;

pub(super) async fn check(
    config: &RateLimiting,
    plugin: &Plugin,
    visit: &mut Visit<'_>,
    client: Option<&Client>,
) -> Result<(), Reply> {
    let now = unix_seconds();
    let (periods, windows): (Vec<_>, Vec<_>) = windows(config, now).into_iter().unzip();
    // As in Kong, each route or Service that names it counts apart.
    let name = format!(
        "{} {}",
        plugin.origin,
        plugin
            .named_by
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default()
    );
    let key =
        key(config, visit, client).unwrap_or_else(|| Key::of_address(visit.request.facts.sender));
    let used = limits::count(
        visit,
        &name,
        key,
        &windows,
        config.policy == Counting::Redis,
    )
    .await;

    let is_refused = windows
        .iter()
        .zip(&used)
        .any(|(window, used)| *used >= window.limit.into());
    let left = |(window, used): (&Window, &u64)| {
        u64::from(window.limit).saturating_sub(used + u64::from(!is_refused))
    };
    let left: Vec<u64> = windows.iter().zip(&used).map(left).collect();
    // Of those with the least left, the longest.
    let tightest = windows
        .iter()
        .zip(&left)
        .rev()
        .min_by_key(|(_, left)| **left);
    if let Some((window, least)) = tightest.filter(|_| !config.hide_client_headers) {
        for ((period, window), left) in periods.iter().zip(&windows).zip(&left) {
            for (what, value) in [("limit", window.limit.into()), ("remaining", *left)] {
                if let Ok(name) = HeaderName::try_from(format!("x-ratelimit-{what}-{period}")) {
                    visit.response.set(name, Some(value.into()));
                }
            }
        }
        visit.response.set(LIMIT, Some(window.limit.into()));
        visit.response.set(REMAINING, Some((*least).into()));
        visit.response.set(RESET, Some((window.end - now).into()));
        if is_refused {
            visit
                .response
                .set(RETRY_AFTER, Some((window.end - now).into()));
        }
    }
    if is_refused {
        return Err(refusal(
            Reason::RateLimited,
            config.error_code,
            &config.error_message,
        ));
    }
    Ok(())
}

fn key<'a>(
    config: &'a RateLimiting,
    visit: &'a Visit<'_>,
    client: Option<&'a Client>,
) -> Option<Key<'a>> {
    Some(match config.limit_by {
        LimitBy::Ip => return None,
        LimitBy::Consumer => Key::Object(&client?.consumer.origin),
        LimitBy::Credential => Key::Text(client?.credential()?.id.as_bytes()),
        LimitBy::Service => Key::Object(visit.service?),
        LimitBy::Header => Key::Text(visit.request.head.get(config.header_name.as_deref()?)?),
        LimitBy::Path => Key::Text(
            config
                .path
                .as_deref()
                .filter(|it| *it == visit.request.path())?
                .as_bytes(),
        ),
    })
}

/// From the shortest, each with its period's name.
fn windows(config: &RateLimiting, now: u64) -> Vec<(&'static str, Window)> {
    let even = |length: u64| Some((now - now % length, now - now % length + length));
    let of_calendar = |is_year: bool| {
        let today = Offset::UTC
            .to_datetime(Timestamp::from_second(now.try_into().ok()?).ok()?)
            .date();
        let (first, length) = if is_year {
            (today.first_of_year(), 1.year())
        } else {
            (today.first_of_month(), 1.month())
        };
        let seconds = |day: civil::Date| {
            Offset::UTC
                .to_timestamp(day.into())
                .ok()?
                .as_second()
                .try_into()
                .ok()
        };
        Some((seconds(first)?, seconds(first.checked_add(length).ok()?)?))
    };
    let window = |limit: Option<u32>, bounds: &dyn Fn() -> Option<(u64, u64)>| {
        let limit = limit?;
        bounds().map(|(start, end)| Window { limit, start, end })
    };
    let all = [
        ("second", window(config.second, &|| even(1))),
        ("minute", window(config.minute, &|| even(60))),
        ("hour", window(config.hour, &|| even(3600))),
        ("day", window(config.day, &|| even(86_400))),
        ("month", window(config.month, &|| of_calendar(false))),
        ("year", window(config.year, &|| of_calendar(true))),
    ];
    all.into_iter()
        .filter_map(|(period, window)| Some((period, window?)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_follow_the_calendar() {
        let second = |time: &str| time.parse::<Timestamp>().unwrap().as_second() as u64;
        let config = RateLimiting {
            hour: Some(1),
            month: Some(2),
            year: Some(3),
            ..RateLimiting::default()
        };
        let found: Vec<_> = windows(&config, second("2028-02-29T12:34:56Z"))
            .into_iter()
            .map(|(_, it)| [it.start, it.end])
            .collect();
        let expected = [
            ["2028-02-29T12", "2028-02-29T13"],
            ["2028-02-01T00", "2028-03-01T00"],
            ["2028-01-01T00", "2029-01-01T00"],
        ];
        assert_eq!(
            found,
            expected.map(|bounds| bounds.map(|it| second(&format!("{it}:00Z"))))
        );
    }
}
