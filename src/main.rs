fn main() -> std::process::ExitCode {
    trel::run()
}
