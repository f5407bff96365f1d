//! Searches the contents of all files in a wheel.

use std::io::Read;

use anyhow::Result;
use memchr::memmem;

use super::Wheel;

const CHUNK_BYTES: u64 = 1 << 20;

impl Wheel {
    /// Finds the first file that contains one of `texts`.
    /// Returns the file's path and the text that it contains.
    pub fn find_file_containing<'a>(&self, texts: &[&'a str]) -> Result<Option<(&str, &'a str)>> {
        let Some(max_text_length) = texts.iter().map(|text| text.len()).max() else { return Ok(None) };

        for entry in self.entries() {
            let mut content = self.read(entry);
            let mut chunk = Vec::new();
            while content.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)? > 0 {
                for text in texts {
                    if memmem::find(&chunk, text.as_bytes()).is_some() {
                        return Ok(Some((&entry.path, text)));
                    }
                }
                // Keep the end of this chunk, because a text may continue in the next one.
                chunk.drain(..chunk.len().saturating_sub(max_text_length));
            }
        }
        Ok(None)
    }
}
