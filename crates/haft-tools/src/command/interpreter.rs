//! Finds the code in a command line that runs an interpreter.

struct Interpreter {
    names: &'static [&'static str],
    /// Short options whose value is code.
    code_letters: &'static str,
    /// Options that take the next element as their value.
    with_value: &'static [&'static str],
}

const LONG_CODE_OPTIONS: [&str; 4] = ["--eval", "--print", "--command", "-command"];
const INTERPRETERS: [Interpreter; 7] = [
    Interpreter {
        names: &["sh", "bash", "dash", "ash", "zsh", "ksh", "fish", "csh", "tcsh", "pwsh", "su"],
        code_letters: "c",
        with_value: &["-o", "-O", "--rcfile", "--init-file"],
    },
    Interpreter { names: &["python", "pypy"], code_letters: "c", with_value: &["-W", "-X"] },
    Interpreter {
        names: &["node", "bun"],
        code_letters: "ep",
        with_value: &["-r", "--require", "--import"],
    },
    Interpreter { names: &["perl"], code_letters: "eE", with_value: &["-I"] },
    Interpreter { names: &["ruby"], code_letters: "e", with_value: &["-I", "-r"] },
    Interpreter { names: &["php"], code_letters: "r", with_value: &["-d"] },
    Interpreter { names: &["lua", "Rscript", "osascript"], code_letters: "e", with_value: &["-l"] },
];

enum Code {
    Inline(usize),
    File(usize),
}

/// The elements that are scripts, such as the one after `sh -c`.
pub fn inline_scripts(elements: &[String]) -> impl Iterator<Item = usize> {
    code(elements).filter_map(|code| if let Code::Inline(at) = code { Some(at) } else { None })
}

/// The element that names the script file, as in `python3 tool.py`.
pub fn script_file(elements: &[String]) -> Option<usize> {
    code(elements).find_map(|code| if let Code::File(at) = code { Some(at) } else { None })
}

/// An interpreter may stand anywhere, behind `env`, `timeout`, `uv run` and the like.
fn code(elements: &[String]) -> impl Iterator<Item = Code> {
    elements.iter().enumerate().flat_map(|(at, element)| {
        let name = element.rsplit('/').next().unwrap_or_default();
        let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let interpreter = INTERPRETERS.iter().find(|known| known.names.contains(&name));
        interpreter.map(|interpreter| interpreter.code_after(at, elements)).unwrap_or_default()
    })
}

impl Interpreter {
    fn code_after(&self, program: usize, elements: &[String]) -> Vec<Code> {
        let mut code = Vec::new();
        let mut expects_script = false;
        let mut rest = elements.iter().enumerate().skip(program + 1);
        while let Some((at, element)) = rest.next() {
            if element.starts_with(['-', '+']) {
                if self.takes_code(element) {
                    // The script may be attached, as in `--eval=…`.
                    code.push(Code::Inline(at));
                    expects_script = !element.contains(['=', ' ', '(']);
                }
                if self.takes_value(element) {
                    rest.next();
                }
            } else if std::mem::take(&mut expects_script) {
                code.push(Code::Inline(at));
            } else {
                code.extend(code.is_empty().then_some(Code::File(at)));
                break;
            }
        }
        code
    }

    /// In a cluster of short options, such as `-exo`, that is up to the last.
    fn takes_value(&self, option: &str) -> bool {
        let letters = &option[1..];
        let is_cluster = letters.chars().all(|letter| letter.is_ascii_alphabetic());
        let ends_cluster =
            |known: &str| is_cluster && known.len() == 2 && letters.ends_with(&known[1..]);
        self.with_value.iter().any(|known| *known == option || ends_cluster(known))
    }

    fn takes_code(&self, option: &str) -> bool {
        let mut letters = option[1..].chars().take_while(char::is_ascii_alphabetic);
        LONG_CODE_OPTIONS.iter().any(|long| option.to_lowercase().starts_with(long))
            || letters.any(|letter| self.code_letters.contains(letter))
    }
}
