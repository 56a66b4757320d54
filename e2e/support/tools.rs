//! The real programs that make the tests' inputs.

use std::fs;
use std::process::Command;

use super::Value;
use crate::control_plane::binaries;
use crate::control_plane::process::Scratch;

/// Runs it with these further arguments, which spaces separate, and returns what it printed.
#[track_caller]
pub fn run(command: &mut Command, arguments: &str) -> String {
    let output = command.args(arguments.split_whitespace()).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// A folder in which programs run as in a new account.
pub struct Home(pub Scratch);

impl Home {
    pub fn new() -> Self {
        Self(Scratch::new().unwrap())
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.0.join(path).parent().unwrap()).unwrap();
        fs::write(self.0.join(path), content).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.0.join(path)).unwrap()
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = match program {
            "trel" => Command::new(env!("CARGO_BIN_EXE_trel")),
            _ => Command::new(binaries::peer(program).unwrap()),
        };
        command.current_dir(self.0.join("")).env_clear().env("HOME", self.0.join(""));
        command.env("PATH", &*binaries::SEARCH_PATH).env("GIT_TERMINAL_PROMPT", "0");
        command
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        let (program, arguments) = line.split_once(' ').unwrap();
        run(&mut self.command(program), arguments)
    }

    /// The objects that `trel render` prints for a file or a folder, or its complaint.
    pub fn render(&self, path: &str) -> Result<Vec<Value>, String> {
        let output = self.command("trel").args(["render", "-o", "json", path]).output().unwrap();
        let list = serde_json::from_slice::<Value>(&output.stdout).ok().filter(|_| output.status.success());
        let items = list.map(|list| list["items"].as_array().unwrap().clone());
        items.ok_or_else(|| String::from_utf8_lossy(&output.stderr).into_owned())
    }

    /// Makes an age key where `sops` looks for it, and returns it.
    pub fn age_key(&self) -> String {
        let key = run(&mut self.command("age-keygen"), "");
        self.write(".config/sops/age/keys.txt", &key);
        key
    }

    /// Writes a file, encrypts it for that key, and returns what it has become.
    pub fn encrypt(&self, path: &str, content: impl AsRef<[u8]>, options: &str) -> String {
        self.write(path, content);
        let recipient = self.run("age-keygen -y .config/sops/age/keys.txt");
        self.run(&format!("sops --encrypt --in-place --age {recipient} {options} {path}"));
        self.read(path)
    }
}
