//! The lines of an ssh configuration, for the two things that `ssh -G` cannot tell: which hosts it
//! names, and which files it names for any host.

const SEPARATORS: [char; 3] = [' ', '\t', '='];

pub struct Setting<'a> {
    keyword: &'a str,
    pub words: Vec<String>,
}

pub fn settings(text: &str) -> impl Iterator<Item = Setting<'_>> {
    text.trim_start_matches('\u{feff}')
        .lines()
        .filter_map(Setting::parse)
}

impl Setting<'_> {
    fn parse(line: &str) -> Option<Setting<'_>> {
        let (keyword, rest) = line.trim().split_once(SEPARATORS)?;
        let words = shell_words::split(rest.trim_start_matches(SEPARATORS)).unwrap_or_default();
        Some(Setting {
            keyword: keyword.trim_start_matches('\u{feff}'),
            words,
        })
    }

    pub fn is(&self, keyword: &str) -> bool {
        self.keyword.eq_ignore_ascii_case(keyword)
    }
}
