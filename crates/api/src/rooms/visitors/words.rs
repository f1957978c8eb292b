//! Everything that the page says, in each of its languages.

use actix_web::{
    HttpRequest,
    http::header::{AcceptLanguage, Header},
};

const DAY_SECONDS: u64 = 24 * 60 * 60;

pub struct Notice {
    pub heading: &'static str,
    pub note: &'static str,
}

pub struct Words {
    pub language: &'static str,
    pub title: &'static str,
    pub place: &'static str,
    pub progress: &'static str,
    pub opens_in: &'static str,
    pub paused: &'static str,
    pub lost_place: &'static str,
    pub was_reset: &'static str,
    pub unsent: &'static str,
    /// In place of the notes of `waiting` and `admitted`.
    pub send_again: [&'static str; 2],
    pub go_back: &'static str,
    pub reconnecting: &'static str,
    pub waiting: Notice,
    pub early: Notice,
    pub admitted: Notice,
    pub full: Notice,
    pub unavailable: Notice,
    pub needs_cookies: Notice,
    pub expired_link: Notice,
    pub wrong_address: Notice,
    unknown_wait: &'static str,
    short_wait: &'static str,
    long_wait: fn(u64, u64) -> String,
    days: fn(u64, u64) -> String,
}

fn counted(count: u64, unit: &str) -> String {
    format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
}

static ENGLISH: Words = Words {
    language: "en",
    title: "Waiting room",
    place: "Your place in line",
    progress: "Progress",
    opens_in: "Opens in",
    paused: "The line is paused for now. Your place is safe.",
    lost_place: "You were away too long, so you have a new place in line.",
    was_reset: "The line was restarted for everyone, so you have a new place in it.",
    unsent: "What you just sent didn’t reach the site.",
    send_again: [
        "Keep this page open. When it’s your turn, you can go back and send it again.",
        "Please go back and send it again.",
    ],
    go_back: "Go back",
    reconnecting: "Reconnecting… Your place is safe.",
    waiting: Notice {
        heading: "You’re in line",
        note: "Keep this page open, and it will take you in when it’s your turn. Reloading won’t cost you your place.",
    },
    early: Notice {
        heading: "You’re here early",
        note: "At the opening, everyone on this page gets a place at random, ahead of those who come later. Keep it open.",
    },
    admitted: Notice { heading: "It’s your turn", note: "You can go on to the site now." },
    full: Notice {
        heading: "The line is full right now",
        note: "This page will keep trying to get you a place.",
    },
    unavailable: Notice {
        heading: "One moment",
        note: "We can’t reach the line just now. This page will keep trying.",
    },
    needs_cookies: Notice {
        heading: "Please allow cookies",
        note: "A cookie holds your place in line. Allow cookies for this site, and this page will carry on.",
    },
    expired_link: Notice {
        heading: "This link has expired",
        note: "Go back to the site to get a new one.",
    },
    wrong_address: Notice {
        heading: "This address doesn’t work",
        note: "Go back to the site and try again.",
    },
    unknown_wait: "We’ll show your wait once the line moves",
    short_wait: "Less than a minute to go",
    long_wait: |hours, minutes| match (hours, minutes) {
        (0, _) => format!("About {} to go", counted(minutes, "minute")),
        (_, 0) => format!("About {} to go", counted(hours, "hour")),
        _ => format!("About {} {} to go", counted(hours, "hour"), counted(minutes, "minute")),
    },
    days: |days, hours| match hours {
        0 => counted(days, "day"),
        _ => format!("{} {}", counted(days, "day"), counted(hours, "hour")),
    },
};

static KOREAN: Words = Words {
    language: "ko",
    title: "대기실",
    place: "나의 대기 순서",
    progress: "진행률",
    opens_in: "오픈까지 남은 시간",
    paused: "입장이 잠시 중단되었습니다. 순서는 그대로 유지됩니다.",
    lost_place: "오랫동안 자리를 비워 대기 순서가 새로 배정되었습니다.",
    was_reset: "대기열이 초기화되어 모든 분의 대기 순서가 새로 배정되었습니다.",
    unsent: "방금 보내신 내용이 사이트에 전달되지 않았습니다.",
    send_again: [
        "이 화면을 열어 두세요. 차례가 되면 돌아가서 다시 보내실 수 있습니다.",
        "돌아가서 다시 보내 주세요.",
    ],
    go_back: "돌아가기",
    reconnecting: "다시 연결하는 중입니다… 순서는 그대로 유지됩니다.",
    waiting: Notice {
        heading: "접속 대기 중입니다",
        note: "이 화면을 열어 두시면 차례가 되었을 때 자동으로 입장합니다. 새로고침해도 순서는 유지됩니다.",
    },
    early: Notice {
        heading: "곧 오픈합니다",
        note: "오픈 시각에 이 화면에 계신 모든 분께 무작위로 순서가 배정되며, 이후에 오신 분보다 먼저 입장합니다.",
    },
    admitted: Notice {
        heading: "입장할 차례입니다", note: "이제 사이트를 이용하실 수 있습니다."
    },
    full: Notice {
        heading: "대기열이 가득 찼습니다",
        note: "자리가 날 때까지 자동으로 다시 시도합니다.",
    },
    unavailable: Notice {
        heading: "잠시만 기다려 주세요",
        note: "지금은 대기열에 연결할 수 없습니다. 자동으로 다시 시도합니다.",
    },
    needs_cookies: Notice {
        heading: "쿠키를 허용해 주세요",
        note: "대기 순서는 쿠키로 유지됩니다. 이 사이트의 쿠키를 허용하시면 자동으로 계속됩니다.",
    },
    expired_link: Notice {
        heading: "만료된 링크입니다",
        note: "사이트로 돌아가 새 링크를 받아 주세요.",
    },
    wrong_address: Notice {
        heading: "올바르지 않은 주소입니다",
        note: "사이트로 돌아가 다시 시도해 주세요.",
    },
    unknown_wait: "입장이 시작되면 예상 대기 시간을 알려 드립니다",
    short_wait: "예상 대기 시간 1분 미만",
    long_wait: |hours, minutes| match (hours, minutes) {
        (0, _) => format!("예상 대기 시간 약 {minutes}분"),
        (_, 0) => format!("예상 대기 시간 약 {hours}시간"),
        _ => format!("예상 대기 시간 약 {hours}시간 {minutes}분"),
    },
    days: |days, hours| {
        if hours == 0 { format!("{days}일") } else { format!("{days}일 {hours}시간") }
    },
};

impl Words {
    pub fn for_request(request: &HttpRequest) -> &'static Self {
        let ranked =
            AcceptLanguage::parse(request).map(|accept| accept.ranked()).unwrap_or_default();
        let mut languages = ranked.iter().filter_map(|preference| preference.item());
        let known = |tag: &actix_web::http::header::LanguageTag| {
            [&ENGLISH, &KOREAN]
                .into_iter()
                .find(|words| tag.primary_language().eq_ignore_ascii_case(words.language))
        };
        languages.find_map(known).unwrap_or(&ENGLISH)
    }

    /// Longer waits are rounded more, so that the figure does not flicker.
    pub fn wait(&self, seconds: Option<u64>) -> String {
        let minutes = match seconds {
            None => return self.unknown_wait.to_owned(),
            Some(..60) => return self.short_wait.to_owned(),
            Some(seconds @ ..1200) => seconds.div_ceil(60),
            Some(seconds) => seconds.div_ceil(300) * 5,
        };
        (self.long_wait)(minutes / 60, minutes % 60)
    }

    /// `page.js` counts the last day down in the same form.
    pub fn countdown(&self, seconds: u64) -> String {
        if seconds >= DAY_SECONDS {
            let hours = (seconds + 1800) / 3600;
            return (self.days)(hours / 24, hours % 24);
        }
        format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_read_naturally() {
        let english = [59, 60, 61, 1201, 3600, 3901].map(|seconds| ENGLISH.wait(Some(seconds)));
        let expected = [
            "Less than a minute",
            "About 1 minute",
            "About 2 minutes",
            "About 25 minutes",
            "About 1 hour",
            "About 1 hour 10 minutes",
        ];
        assert_eq!(english, expected.map(|wait| format!("{wait} to go")));
        assert_eq!(KOREAN.wait(Some(3901)), "예상 대기 시간 약 1시간 10분");
        assert_eq!(
            [3661, 47 * 3600 - 1, 48 * 3600].map(|seconds| ENGLISH.countdown(seconds)),
            ["01:01:01", "1 day 23 hours", "2 days"]
        );
    }
}
