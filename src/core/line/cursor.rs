//! A place in a line, and the ways to move it on.

pub struct Cursor<'a> {
    /// What has not been read yet.
    pub rest: &'a str,
}

impl Cursor<'_> {
    /// The next character. A shell joins continued lines before it looks for operators, so this
    /// does too.
    pub fn peek(&mut self) -> Option<char> {
        while let Some(rest) = self.rest.strip_prefix("\\\n") {
            self.rest = rest;
        }
        self.rest.chars().next()
    }

    pub fn take(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    /// Moves past `operator`, if that comes next.
    pub fn eat(&mut self, operator: &str) -> bool {
        self.peek();
        let start = self.rest;

        for c in operator.chars() {
            if self.peek() != Some(c) {
                self.rest = start;
                return false;
            }
            self.take();
        }
        true
    }

    pub fn is_at(&self, operator: &str) -> bool {
        Cursor { rest: self.rest }.eat(operator)
    }

    pub fn skip_blank_lines(&mut self) {
        self.skip_blanks();
        while self.eat("\n") {
            self.skip_blanks();
        }
    }

    /// Skips a comment too, up to the end of its line.
    pub fn skip_blanks(&mut self) {
        while let Some(' ' | '\t') = self.peek() {
            self.take();
        }

        if self.peek() == Some('#') {
            let end = self.rest.find('\n').unwrap_or(self.rest.len());
            self.rest = &self.rest[end..];
        }
    }

    /// What has been read since `start` was the rest.
    pub fn since<'s>(&self, start: &'s str) -> &'s str {
        &start[..start.len() - self.rest.len()]
    }
}
